#include "cli/stack_text.h"

#include "cli/frame_text.h"
#include "cli/wait_text.h"
#include "protocol/stack_reader.h"

enum {
    LINE_WIDTH = 100
};

/* Threads that have one stack. */
struct group {
    cJSON *threads; /* Without their frames. */
    GPtrArray *frames;
};

static const char *text_of(const cJSON *object, const char *key) {
    const char *text = json_string(object, key);
    return text ? text : "";
}

/* Equal for threads that would be printed alike. */
static GBytes *stack_key(const cJSON *thread, const GPtrArray *frames) {
    const cJSON *end = cJSON_GetObjectItem(thread, "end");
    GString *key = g_string_new(text_of(thread, "state"));
    g_string_append(g_string_append(key, text_of(end, "reason")), text_of(end, "message"));
    g_string_append(key, text_of(end, "address"));
    if (json_string(thread, "signal")) /* It stands alone. */
        g_string_append_printf(key, "%d", (int)json_integer(thread, "tid"));
    g_string_append_len(key, (const char *)frames->pdata, (gssize)(frames->len * sizeof(void *)));
    return g_string_free_to_bytes(key);
}

static void print_signal(struct page *page, const cJSON *thread) {
    if (json_string(thread, "signal"))
        page_print(page, STYLE_WARNING, " got %s", text_of(thread, "signal"));
    if (json_string(thread, "faultAddress"))
        page_print(page, STYLE_WARNING, ", fault address %s", text_of(thread, "faultAddress"));
}

/* Neighbours that share a name show it once: 11, 12 "worker", 13 "timer". */
static void print_heading(struct page *page, const cJSON *threads) {
    const cJSON *thread = threads->child;
    if (!thread->next) {
        page_print(page, STYLE_HEADING,
                   *text_of(thread, "name") ? "Thread %d \"%s\" (%s)" : "Thread %d%s (%s)",
                   (int)json_integer(thread, "tid"), text_of(thread, "name"),
                   text_of(thread, "state"));
        print_signal(page, thread);
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%d threads (%s):", cJSON_GetArraySize(threads),
                    text_of(thread, "state"));
    for (; thread; thread = thread->next) {
        if (line->len > LINE_WIDTH - strlen(" 4194304 \"fifteen letters\",")) {
            page_print(page, STYLE_HEADING, "%s", line->str);
            page_end_line(page);
            g_string_assign(line, "   ");
        }
        const char *name = text_of(thread, "name");
        g_string_append_printf(line, " %d", (int)json_integer(thread, "tid"));
        if (*name && (!thread->next || strcmp(name, text_of(thread->next, "name")) != 0))
            g_string_append_printf(line, " \"%s\"", name);
        g_string_append(line, thread->next ? "," : "");
    }
    page_print(page, STYLE_HEADING, "%s", line->str);
}

static void print_end(struct page *page, const cJSON *end) {
    g_autofree char *text = stack_end_text(end);
    if (text) {
        page_print(page, STYLE_WARNING, "  ... %s", text);
        page_end_line(page);
    }
}

static void group_destroy(void *pointer) {
    struct group *group = pointer;
    cJSON_Delete(group->threads);
    g_ptr_array_unref(group->frames);
    g_free(group);
}

/* The groups are in the order of their first threads. Returns how many threads there were. */
static int gather_groups(struct stack_reader *reader, GPtrArray *groups, GHashTable *by_tid) {
    g_autoptr(GHashTable) by_key =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    int count = 0;
    for (cJSON *thread; (thread = stack_reader_next(reader, frames)); count++) {
        GBytes *key = stack_key(thread, frames);
        struct group *group = g_hash_table_lookup(by_key, key);
        if (!group) {
            group = g_new(struct group, 1);
            *group = (struct group){cJSON_CreateArray(), g_ptr_array_copy(frames, NULL, NULL)};
            g_ptr_array_add(groups, group);
        }
        g_hash_table_insert(by_key, key, group);
        cJSON_AddItemToArray(group->threads, thread);
        g_hash_table_insert(by_tid, GINT_TO_POINTER(json_integer(thread, "tid")), thread);
    }
    return count;
}

static void *convert_frame(const cJSON *frame, void *page) {
    return frame_text_create(frame, ((const struct page *)page)->is_coloured);
}

static void print_warnings(struct page *page, const cJSON *warnings) {
    const cJSON *warning;
    cJSON_ArrayForEach (warning, warnings) {
        page_print(page, STYLE_WARNING, "Warning: %s",
                   cJSON_IsString(warning) ? warning->valuestring : "");
        page_end_line(page);
    }
}

void print_stacks(FILE *out, const GString *result, bool is_coloured) {
    g_autoptr(GString) text = g_string_new(NULL);
    struct page page = {text, is_coloured, out};
    struct stack_reader reader = {
        .convert = convert_frame, .destroy = frame_text_destroy, .context = &page};
    g_autoptr(cJSON) process = stack_reader_init(&reader, result);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_destroy);
    g_autoptr(GHashTable) by_tid = g_hash_table_new(NULL, NULL);
    int count = gather_groups(&reader, groups, by_tid);
    page_print(&page, STYLE_HEADING,
               *text_of(process, "name") ? "Process %d \"%s\" (%s), %d thread%s"
                                         : "Process %d%s (%s), %d thread%s",
               (int)json_integer(process, "pid"), text_of(process, "name"),
               text_of(process, "arch"), count, count == 1 ? "" : "s");
    page_end_line(&page);
    print_warnings(&page, cJSON_GetObjectItem(process, "warnings"));
    page_print_deadlocks(&page, cJSON_GetObjectItem(process, "deadlocks"), by_tid);
    page_flush(&page);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        page_end_line(&page);
        print_heading(&page, group->threads);
        page_end_line(&page);
        page_print_waits(&page, group->threads);
        page_print_frames(&page, group->frames);
        print_end(&page, cJSON_GetObjectItem(group->threads->child, "end"));
        page_flush(&page);
    }
    stack_reader_deinit(&reader);
}
