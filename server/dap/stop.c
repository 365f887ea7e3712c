#include "server/dap/stop.h"

#include "protocol/stack_reader.h"

enum {
    PAGE_SIZE_IN_FRAMES = 20, /* Editors ask for one frame, and then for the rest of these. */
    MAX_FRAMES_IN_ADVANCE = 64,
};

struct known_frame {
    char *text; /* From frame_render. */
    int id;     /* 0 until it has been sent. */
    bool is_label;
};

struct known_stack {
    GArray *frames;
    bool is_whole;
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

/* `texts` are the answer to a request for `count` frames from `start`. */
static void learn_thread(struct stop *stop, const cJSON *thread, const GPtrArray *texts,
                         size_t start, size_t count) {
    int tid = (int)json_integer(thread, "tid");
    struct known_stack *stack = find_stack(stop, tid);
    if (!stack) {
        stack = g_new(struct known_stack, 1);
        *stack = (struct known_stack){g_array_new(false, false, sizeof(struct known_frame))};
        g_hash_table_insert(stop->stacks, GINT_TO_POINTER(tid), stack);
    }
    if (stack->frames->len != start || stack->is_whole)
        return;
    for (size_t i = 0; i < texts->len; i++) {
        struct known_frame frame = {g_ref_string_acquire(texts->pdata[i])};
        g_array_append_val(stack->frames, frame);
    }
    const cJSON *end = cJSON_GetObjectItem(thread, "end");
    stack->is_whole = texts->len < count || g_strcmp0(json_string(end, "reason"), "limit") != 0;
    g_autofree char *ending = stack->is_whole ? stack_end_text(end) : NULL;
    if (ending) {
        struct known_frame label = {frame_render_label(ending), .is_label = true};
        g_array_append_val(stack->frames, label);
    }
}

static void *render(const cJSON *frame, void *style) {
    return frame_render(frame, style);
}

/* A `tid` of 0 means every thread. */
static bool fetch(struct stop *stop, int tid, size_t start, size_t count, struct error *error) {
    g_autoptr(GString) members = g_string_new(NULL);
    g_string_printf(members, "\"start\":%zu,\"count\":%zu", start, count);
    if (tid)
        json_member_number(members, "tid", tid);
    g_autoptr(GString) result =
        backend_call_for_text(stop->backend, tid ? "frames" : "stacks", members->str, error);
    if (!result)
        return false;
    if (tid)
        g_string_append(g_string_prepend(result, "{\"threads\":["), "]}");
    struct stack_reader reader = {.convert = render,
                                  .destroy = (GDestroyNotify)g_ref_string_release,
                                  .context = &stop->style};
    cJSON_Delete(stack_reader_init(&reader, result));
    g_autoptr(GPtrArray) texts = g_ptr_array_new();
    for (cJSON *thread; (thread = stack_reader_next(&reader, texts)); cJSON_Delete(thread))
        learn_thread(stop, thread, texts, start, count);
    stack_reader_deinit(&reader);
    return true;
}

/* Learns the first `wanted` frames of a thread, or all that it has. */
static struct known_stack *reach(struct stop *stop, int tid, size_t wanted, struct error *error) {
    wanted = CLAMP(wanted, PAGE_SIZE_IN_FRAMES, INT32_MAX);
    /* An editor that asks about a second thread may ask about all, and a remote gives them all in
     * the round trips of one. */
    if (!find_stack(stop, tid) && g_hash_table_size(stop->stacks) > 0 && !stop->has_every_thread) {
        if (!fetch(stop, 0, 0, MIN(wanted, MAX_FRAMES_IN_ADVANCE), error))
            return NULL;
        stop->has_every_thread = true;
    }
    struct known_stack *stack = find_stack(stop, tid);
    size_t known = stack ? stack->frames->len : 0;
    if (stack && (stack->is_whole || known >= wanted))
        return stack;
    /* Each walk starts from the top, so doubling keeps the cost of all pages linear. */
    return fetch(stop, tid, known, MAX(wanted - known, known), error) ? find_stack(stop, tid)
                                                                      : NULL;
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
            struct frame_place place = {tid, frame->is_label ? -1 : (int)i};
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

bool stop_find_frame(const struct stop *stop, int id, struct frame_place *place,
                     struct error *error) {
    if (id <= stop->id_base || id > *stop->last_id)
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "there is no frame %d; a frame's id lasts until the process resumes", id);
    *place = g_array_index(stop->places, struct frame_place, id - stop->id_base - 1);
    return true;
}
