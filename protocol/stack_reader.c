#include "protocol/stack_reader.h"

/* The text is cut at keys, in the order in which protocol/stack_json.c writes them. No string can
 * hold one of these marks, as its quotes would be escaped. */
#define THREADS "\"threads\":["
#define THREAD "{\"tid\":"
#define FRAMES "\"frames\":["
#define FRAME "{\"pc\":"
#define SP ",\"sp\":"
#define METHOD ",\"method\":"
#define END "],\"end\":"

/* The mark is mostly a few bytes on, and memmem takes longer than that to prepare. */
static inline const char *find(const char *from, const char *end, const char *mark) {
    size_t length = strlen(mark);
    for (; from < end && (from = memchr(from, mark[0], end - from)); from++) {
        if ((size_t)(end - from) >= length && memcmp(from, mark, length) == 0)
            return from;
    }
    return end;
}

static const char *skip_past(const char *from, const char *end, const char *mark) {
    const char *found = find(from, end, mark);
    return found == end ? end : found + strlen(mark);
}

/* The text from `start` to `end`, less the part from `cut` to `resume`. */
static const char *join(struct stack_reader *reader, const char *start, const char *cut,
                        const char *resume, const char *end) {
    g_string_append_len(g_string_truncate(reader->scratch, 0), start, cut - start);
    return g_string_append_len(reader->scratch, resume, end - resume)->str;
}

/* The pc and the length tell nearly all frames apart, and are quick to hash. */
static guint hash_frame(const void *key) {
    const char *text = key;
    guint hash = strlen(text);
    for (; *text && *text != ','; text++)
        hash = hash * 33 + *text;
    return hash;
}

cJSON *stack_reader_init(struct stack_reader *reader, const GString *result) {
    reader->end = result->str + result->len;
    /* A deadlock has a list of threads too, but of numbers. */
    reader->next = skip_past(find(result->str, reader->end, THREADS THREAD), reader->end, THREADS);
    reader->frames = g_hash_table_new_full(hash_frame, g_str_equal, g_free, reader->destroy);
    reader->scratch = g_string_new_len(result->str, reader->next - result->str);
    return cJSON_Parse(g_string_append(reader->scratch, "]}")->str);
}

void stack_reader_deinit(struct stack_reader *reader) {
    g_hash_table_unref(reader->frames);
    g_string_free(reader->scratch, true);
}

static void *read_frame(struct stack_reader *reader, const char *start, const char *end) {
    const char *sp = find(start, end, SP);
    const char *text = join(reader, start, sp, find(sp, end, METHOD), end);
    void *frame = g_hash_table_lookup(reader->frames, text);
    if (!frame) {
        g_autoptr(cJSON) tree = cJSON_Parse(text);
        frame = reader->convert(tree, reader->context);
        g_hash_table_insert(reader->frames, g_strdup(text), frame);
    }
    return frame;
}

cJSON *stack_reader_next(struct stack_reader *reader, GPtrArray *frames) {
    const char *start = reader->next;
    const char *list = skip_past(start, reader->end, FRAMES);
    const char *list_end = find(list, reader->end, END);
    reader->next = find(list_end, reader->end, THREAD);
    g_ptr_array_set_size(frames, 0);
    for (const char *frame = list; frame < list_end;) {
        const char *next = find(frame + 1, list_end, FRAME);
        g_ptr_array_add(frames, read_frame(reader, frame, next - (next < list_end)));
        frame = next;
    }
    return cJSON_Parse(join(reader, start, list, list_end, reader->next));
}

char *stack_end_text(const cJSON *end) {
    static const struct {
        const char *reason;
        const char *text;
        const char *detail;
    } endings[] = {
        {"limit", "more frames follow, past the limit", ""},
        {"unreadable", "the stack ends early: cannot read the memory at ", "address"},
        {"cycle", "the stack ends early: the next frame would repeat an earlier one", ""},
        {"noRule", "the stack ends early: no way to find the caller of the last frame", ""},
        {"unflushed", "the stack ends early: the stub has not flushed the register windows", ""},
        {"unavailable", "no stack: ", "message"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        if (g_strcmp0(json_string(end, "reason"), endings[i].reason) == 0)
            return g_strconcat(endings[i].text, json_string(end, endings[i].detail), NULL);
    }
    return NULL;
}

const char *frame_guess(const cJSON *frame) {
    static const char *const guesses[] = {"analysis", "frameChain", "scan", NULL};
    const char *method = json_string(frame, "method");
    return method && g_strv_contains(guesses, method) ? method : NULL;
}
