#include "cli/stack_text.h"

#include "cli/frame_text.h"

enum {
    LINE_WIDTH = 100
};

/* Threads that have one stack. */
struct group {
    cJSON *threads; /* Without their frames. */
    struct page stack;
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

/* Neighbours that share a name show it once: 11, 12 "worker", 13 "timer". */
static void print_heading(struct page *page, const cJSON *threads) {
    const cJSON *thread = threads->child;
    if (!thread->next) {
        page_print(page, STYLE_HEADING, "Thread %d \"%s\" (%s)", (int)json_integer(thread, "tid"),
                   text_of(thread, "name"), text_of(thread, "state"));
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%d threads (%s):", cJSON_GetArraySize(threads),
                    text_of(thread, "state"));
    for (; thread; thread = thread->next) {
        if (line->len > LINE_WIDTH - strlen(" 4194304 \"fifteen letters\",")) {
            page_print(page, STYLE_HEADING, "%s", line->str);
            end_line(page);
            g_string_assign(line, "   ");
        }
        const char *name = text_of(thread, "name");
        g_string_append_printf(line, " %d", (int)json_integer(thread, "tid"));
        if (!thread->next || strcmp(name, text_of(thread->next, "name")) != 0)
            g_string_append_printf(line, " \"%s\"", name);
        g_string_append(line, thread->next ? "," : "");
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

static struct group *group_create(const cJSON *thread, bool is_coloured) {
    struct group *group = g_new(struct group, 1);
    *group = (struct group){cJSON_CreateArray(), {g_string_new(NULL), is_coloured}};
    page_print_frames(&group->stack, cJSON_GetObjectItem(thread, "frames"));
    print_end(&group->stack, cJSON_GetObjectItem(thread, "end"));
    return group;
}

static void group_destroy(void *pointer) {
    struct group *group = pointer;
    cJSON_Delete(group->threads);
    g_string_free(group->stack.text, true);
    g_free(group);
}

/* `next` is at the first of a list of threads. They are parsed one at a time, since a tree of them
 * all is ten times the size of its text. Returns how many there were. */
static int gather_groups(const char *next, const char *end, bool is_coloured, GPtrArray *groups) {
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int count = 0;
    for (cJSON *thread; (thread = cJSON_ParseWithLengthOpts(next, end - next, &next, false));) {
        char *key = stack_key(thread);
        struct group *group = g_hash_table_lookup(by_key, key);
        if (!group)
            g_ptr_array_add(groups, group = group_create(thread, is_coloured));
        g_hash_table_insert(by_key, key, group);
        cJSON_DeleteItemFromObject(thread, "frames");
        cJSON_AddItemToArray(group->threads, thread);
        next += *next == ',';
        count++;
    }
    return count;
}

void print_stacks(FILE *out, const GString *result, bool is_coloured) {
    /* No string can hold this, as its quotes would be escaped. */
    static const char opening[] = "\"threads\":[";
    const char *end = result->str + result->len;
    const char *list = strstr(result->str, opening);
    list = list ? list + strlen(opening) : end;
    g_autofree char *head = g_strdup_printf("%.*s]}", (int)(list - result->str), result->str);
    g_autoptr(cJSON) process = cJSON_Parse(head);
    g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_destroy);
    int count = gather_groups(list, end, is_coloured, groups);

    g_autoptr(GString) text = g_string_new(NULL);
    struct page page = {text, is_coloured};
    page_print(&page, STYLE_HEADING, "Process %d \"%s\" (%s), %d thread%s",
               (int)json_integer(process, "pid"), text_of(process, "name"),
               text_of(process, "arch"), count, count == 1 ? "" : "s");
    end_line(&page);
    for (size_t i = 0; i < groups->len; i++) {
        const struct group *group = groups->pdata[i];
        end_line(&page);
        print_heading(&page, group->threads);
        end_line(&page);
        g_string_append_len(text, group->stack.text->str, (gssize)group->stack.text->len);
    }
    fwrite(text->str, 1, text->len, out);
}
