#include "server/dap/stop.h"

#include "protocol/parameters.h"
#include "protocol/stack_reader.h"

#define OTHER_FRAMES "a new walk finds other frames; continue, and pause again"

enum {
    PAGE_SIZE_IN_FRAMES = 20, /* Editors ask for one frame, and then for the rest of these. */
    MAX_FRAMES_IN_ADVANCE = 64,
};

struct known_frame {
    char *text; /* From frame_render. */
    uint64_t pc;
    int id;    /* 0 until it has been sent. */
    int depth; /* Leaves out inlined calls, which a debug file can add at any time. */
    enum {
        FRAME_REAL,
        FRAME_INLINED,
        FRAME_LABEL,
    } kind;
};

struct known_stack {
    GArray *frames;
    int next_depth;
    bool is_whole;
};

struct frame_place {
    int tid;
    int index;
};

struct stop {
    struct backend *backend;
    struct frame_style style;
    GHashTable *stacks; /* By tid. */
    bool has_every_thread;
    GArray *places; /* By id, from the one after `id_base`. */
    int id_base;
    int *last_id;
};

static void known_stack_destroy(void *pointer) {
    struct known_stack *stack = pointer;
    for (size_t i = 0; i < stack->frames->len; i++)
        g_ref_string_release(g_array_index(stack->frames, struct known_frame, i).text);
    g_array_unref(stack->frames);
    g_free(stack);
}

struct stop *stop_create(struct backend *backend, struct dialect dialect, int *last_id) {
    if (*last_id > INT32_MAX / 2) /* An id has 31 bits. */
        *last_id = 0;
    struct stop *stop = g_new(struct stop, 1);
    *stop = (struct stop){backend,
                          .stacks = g_hash_table_new_full(NULL, NULL, NULL, known_stack_destroy),
                          .places = g_array_new(false, false, sizeof(struct frame_place)),
                          .id_base = *last_id, .last_id = last_id};
    frame_style_init(&stop->style, dialect);
    return stop;
}

void stop_destroy(struct stop *stop) {
    frame_style_deinit(&stop->style);
    g_hash_table_unref(stop->stacks);
    g_array_unref(stop->places);
    g_free(stop);
}

static struct known_stack *find_stack(const struct stop *stop, int tid) {
    return g_hash_table_lookup(stop->stacks, GINT_TO_POINTER(tid));
}

static void add_frame(struct known_stack *stack, struct known_frame frame) {
    frame.depth = stack->next_depth;
    stack->next_depth += frame.kind == FRAME_REAL;
    g_array_append_val(stack->frames, frame);
}

static void end_stack(struct known_stack *stack, const char *label) {
    stack->is_whole = true;
    if (label)
        add_frame(stack, (struct known_frame){frame_render_label(label), .kind = FRAME_LABEL});
}

/* Sets `next` to the first frame of a walk that is not known yet. False if the two disagree. */
static bool skip_known(const struct known_stack *stack, const GPtrArray *walk, bool is_whole,
                       size_t *next) {
    struct known_frame *const *found = (struct known_frame *const *)walk->pdata;
    for (size_t i = 0; i < stack->frames->len; i++) {
        const struct known_frame *known = &g_array_index(stack->frames, struct known_frame, i);
        while (*next < walk->len && known->kind == FRAME_REAL && found[*next]->kind != FRAME_REAL)
            ++*next;
        if (*next == walk->len)
            return !is_whole;
        if (found[*next]->pc != known->pc)
            return false;
        *next += found[*next]->kind == known->kind;
    }
    return true;
}

/* `walk` is the answer to a request for the first `count` frames. */
static void learn_thread(struct stop *stop, const cJSON *thread, const GPtrArray *walk,
                         size_t count) {
    int tid = (int)json_integer(thread, "tid");
    struct known_stack *stack = find_stack(stop, tid);
    if (!stack) {
        stack = g_new(struct known_stack, 1);
        *stack = (struct known_stack){g_array_new(false, false, sizeof(struct known_frame))};
        g_hash_table_insert(stop->stacks, GINT_TO_POINTER(tid), stack);
    }
    if (stack->is_whole)
        return;
    const cJSON *end = cJSON_GetObjectItem(thread, "end");
    bool is_whole = walk->len < count || g_strcmp0(json_string(end, "reason"), "limit") != 0;
    size_t next = 0;
    if (!skip_known(stack, walk, is_whole, &next)) {
        end_stack(stack, "the stack ends early: " OTHER_FRAMES);
        return;
    }
    for (; next < walk->len; next++) {
        const struct known_frame *frame = walk->pdata[next];
        g_ref_string_acquire(frame->text);
        add_frame(stack, *frame);
    }
    if (is_whole) {
        g_autofree char *ending = stack_end_text(end);
        end_stack(stack, ending);
    }
}

static void *found_frame_create(const cJSON *frame, void *style) {
    struct known_frame *found = g_new(struct known_frame, 1);
    *found =
        (struct known_frame){frame_render(frame, style), address_value(parameter_get(frame, "pc")),
                             .kind = parameter_get(frame, "inline") ? FRAME_INLINED : FRAME_REAL};
    return found;
}

static void found_frame_destroy(void *found) {
    g_ref_string_release(((struct known_frame *)found)->text);
    g_free(found);
}

/* A `tid` of 0 means every thread. */
static bool fetch(struct stop *stop, int tid, size_t count, struct error *error) {
    g_autoptr(GString) members = g_string_new(NULL);
    g_string_printf(members, "\"count\":%zu", count);
    if (tid)
        json_member_number(members, "tid", tid);
    g_autoptr(GString) result =
        backend_call_for_text(stop->backend, tid ? "frames" : "stacks", members->str, error);
    if (!result)
        return false;
    if (tid)
        g_string_append(g_string_prepend(result, "{\"threads\":["), "]}");
    struct stack_reader reader = {
        .convert = found_frame_create, .destroy = found_frame_destroy, .context = &stop->style};
    cJSON_Delete(stack_reader_init(&reader, result));
    g_autoptr(GPtrArray) walk = g_ptr_array_new();
    for (cJSON *thread; (thread = stack_reader_next(&reader, walk)); cJSON_Delete(thread))
        learn_thread(stop, thread, walk, count);
    stack_reader_deinit(&reader);
    return true;
}

/* Learns the first `wanted` frames of a thread, or all that it has. */
static struct known_stack *reach(struct stop *stop, int tid, size_t wanted, struct error *error) {
    wanted = CLAMP(wanted, PAGE_SIZE_IN_FRAMES, INT32_MAX);
    /* An editor that asks about a second thread may ask about all, and a remote gives them all in
     * the round trips of one. */
    if (!find_stack(stop, tid) && g_hash_table_size(stop->stacks) > 0 && !stop->has_every_thread) {
        if (!fetch(stop, 0, MIN(wanted, MAX_FRAMES_IN_ADVANCE), error))
            return NULL;
        stop->has_every_thread = true;
    }
    struct known_stack *stack = find_stack(stop, tid);
    size_t count = stack ? stack->frames->len : 0;
    while (!stack || (!stack->is_whole && stack->frames->len < wanted)) {
        /* Each walk starts from the top, so doubling keeps the cost of all pages linear. */
        count = CLAMP(2 * count, wanted, INT32_MAX);
        if (!fetch(stop, tid, count, error))
            return NULL;
        stack = find_stack(stop, tid);
    }
    return stack;
}

bool stop_append_page(struct stop *stop, int tid, size_t start, size_t count, GString *out,
                      struct error *error) {
    size_t end = count ? start + count : INT32_MAX;
    const struct known_stack *stack = reach(stop, tid, end, error);
    if (!stack)
        return false;
    size_t known = stack->frames->len;
    json_member_number(out, "totalFrames",
                       (int64_t)known + (stack->is_whole ? 0 : PAGE_SIZE_IN_FRAMES));
    g_string_append(out, ",\"stackFrames\":[");
    for (size_t i = start; i < MIN(end, known); i++) {
        struct known_frame *frame = &g_array_index(stack->frames, struct known_frame, i);
        if (!frame->id) {
            struct frame_place place = {tid, (int)i};
            g_array_append_val(stop->places, place);
            frame->id = ++*stop->last_id;
        }
        json_begin_item(out);
        json_member_number(g_string_append_c(out, '{'), "id", frame->id);
        g_string_append_len(out, frame->text, (gssize)g_ref_string_length(frame->text));
        g_string_append_c(out, '}');
    }
    g_string_append_c(out, ']');
    return true;
}

static const struct known_frame *find_frame(const struct stop *stop, int id, int *tid,
                                            struct error *error) {
    if (id <= stop->id_base || id > *stop->last_id) {
        error_format(error, ERROR_INVALID_PARAMS,
                     "there is no frame %d; a frame's id lasts until the process resumes", id);
        return NULL;
    }
    struct frame_place at = g_array_index(stop->places, struct frame_place, id - stop->id_base - 1);
    *tid = at.tid;
    return &g_array_index(find_stack(stop, at.tid)->frames, struct known_frame, at.index);
}

bool stop_check_frame(const struct stop *stop, int id, bool *has_registers, struct error *error) {
    const struct known_frame *frame = find_frame(stop, id, &(int){0}, error);
    *has_registers = frame && frame->kind != FRAME_LABEL;
    return frame;
}

cJSON *stop_registers(const struct stop *stop, int id, struct error *error) {
    int tid;
    const struct known_frame *frame = find_frame(stop, id, &tid, error);
    if (!frame || frame->kind == FRAME_LABEL)
        return frame ? cJSON_CreateObject() : NULL;
    g_autofree char *members = g_strdup_printf(
        "\"tid\":%d,\"start\":%d,\"count\":1,\"symbols\":\"none\",\"registers\":true", tid,
        frame->depth);
    g_autoptr(cJSON) thread = backend_call(stop->backend, "frames", members, error);
    cJSON *found = cJSON_GetArrayItem(parameter_get(thread, "frames"), 0);
    if (found && address_value(parameter_get(found, "pc")) == frame->pc)
        return cJSON_DetachItemFromObject(found, "registers");
    if (thread)
        error_format(error, ERROR_UNREADABLE, OTHER_FRAMES);
    return NULL;
}
