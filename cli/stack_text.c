#include "cli/stack_text.h"

#include "cli/frame_text.h"

enum {
    LINE_WIDTH = 100
};

static const char *text_of(const cJSON *object, const char *key) {
    const char *text = json_string(object, key);
    return text ? text : "";
}

static void end_line(struct page *page) {
    g_string_append_c(page->text, '\n');
}

/* Equal for threads that would be printed alike. */
static char *stack_key(const cJSON *thread) {
    const cJSON *end = cJSON_GetObjectItem(thread, "end");
    GString *key = g_string_new(text_of(thread, "state"));
    g_string_append(g_string_append(key, text_of(end, "reason")), text_of(end, "message"));
    g_string_append(key, text_of(end, "address"));
    const cJSON *frames = cJSON_GetObjectItem(thread, "frames");
    const cJSON *frame;
    cJSON_ArrayForEach (frame, frames)
        g_string_append(g_string_append(key, text_of(frame, "pc")), text_of(frame, "method"));
    return g_string_free(key, false);
}

/* Each group is an array of threads. They are in the order of their first threads. */
static GPtrArray *group_threads(const cJSON *threads) {
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    cJSON *thread;
    cJSON_ArrayForEach (thread, threads) {
        char *key = stack_key(thread);
        GPtrArray *group = g_hash_table_lookup(by_key, key);
        if (!group)
            g_ptr_array_add(groups, group = g_ptr_array_new());
        g_hash_table_insert(by_key, key, group);
        g_ptr_array_add(group, thread);
    }
    return groups;
}

/* Neighbours that share a name show it once: 11, 12 "worker", 13 "timer". */
static void print_heading(struct page *page, const GPtrArray *group) {
    const char *state = text_of(group->pdata[0], "state");
    if (group->len == 1) {
        page_print(page, STYLE_HEADING, "Thread %d \"%s\" (%s)",
                   (int)json_integer(group->pdata[0], "tid"), text_of(group->pdata[0], "name"),
                   state);
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%u threads (%s):", group->len, state);
    for (size_t i = 0; i < group->len; i++) {
        if (line->len > LINE_WIDTH - strlen(" 4194304 \"fifteen letters\",")) {
            page_print(page, STYLE_HEADING, "%s", line->str);
            end_line(page);
            g_string_assign(line, "   ");
        }
        const char *name = text_of(group->pdata[i], "name");
        bool is_last = i + 1 == group->len;
        g_string_append_printf(line, " %d", (int)json_integer(group->pdata[i], "tid"));
        if (is_last || strcmp(name, text_of(group->pdata[i + 1], "name")) != 0)
            g_string_append_printf(line, " \"%s\"", name);
        g_string_append(line, is_last ? "" : ",");
    }
    page_print(page, STYLE_HEADING, "%s", line->str);
}

static void print_end(struct page *page, const cJSON *end) {
    static const struct {
        const char *reason;
        const char *text;
        const char *detail;
    } endings[] = {
        {"limit", "more frames follow, past the limit", ""},
        {"unreadable", "the stack ends early: cannot read the memory at ", "address"},
        {"cycle", "the stack ends early: the next frame would repeat an earlier one", ""},
        {"noRule", "the stack ends early: no way to find the caller of the last frame", ""},
        {"unavailable", "no stack: ", "message"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++) {
        if (strcmp(text_of(end, "reason"), endings[i].reason) == 0) {
            page_print(page, STYLE_WARNING, "  ... %s%s", endings[i].text,
                       text_of(end, endings[i].detail));
            end_line(page);
        }
    }
}

void print_stacks(FILE *out, const GString *result, bool is_coloured) {
    g_autoptr(cJSON) process = cJSON_ParseWithLength(result->str, result->len);
    g_autoptr(GString) text = g_string_new(NULL);
    struct page page = {text, is_coloured};
    const cJSON *threads = cJSON_GetObjectItem(process, "threads");
    int count = cJSON_GetArraySize(threads);
    page_print(&page, STYLE_HEADING, "Process %d \"%s\" (%s), %d thread%s",
               (int)json_integer(process, "pid"), text_of(process, "name"),
               text_of(process, "arch"), count, count == 1 ? "" : "s");
    end_line(&page);
    g_autoptr(GPtrArray) groups = group_threads(threads);
    for (size_t i = 0; i < groups->len; i++) {
        const GPtrArray *group = groups->pdata[i];
        end_line(&page);
        print_heading(&page, group);
        end_line(&page);
        page_print_frames(&page, cJSON_GetObjectItem(group->pdata[0], "frames"));
        print_end(&page, cJSON_GetObjectItem(group->pdata[0], "end"));
    }
    fwrite(text->str, 1, text->len, out);
}
