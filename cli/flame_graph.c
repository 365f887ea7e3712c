#include "cli/flame_graph.h"

#include "support/terminal.h"

#define PLACE_OF_DATA "@PROFILE@"

static const unsigned char page[] = {
#include "flame_graph_page.inc"
    0};

static int64_t number_of(GHashTable *numbers, GString *names, const char *name) {
    void *number;
    if (g_hash_table_lookup_extended(numbers, name, NULL, &number))
        return GPOINTER_TO_INT(number);
    json_begin_item(names);
    json_append_string(names, name);
    int next = (int)g_hash_table_size(numbers);
    g_hash_table_insert(numbers, g_strdup(name), GINT_TO_POINTER(next));
    return next;
}

/* A stack is its count, how many names it shares with the one before, and the rest by number. */
static void append_stacks(GString *out, const struct profile *profile) {
    g_autoptr(GPtrArray) entries = profile_sort(profile);
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) names = g_string_new("],\"names\":[");
    g_auto(GStrv) previous = g_new0(char *, 1);
    g_string_append(out, ",\"stacks\":[");
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = entries->pdata[i];
        char **stack = g_strsplit(entry->stack, (const char[]){PROFILE_SEPARATOR, '\0'}, -1);
        int shared = 0;
        while (stack[shared] && g_strcmp0(stack[shared], previous[shared]) == 0)
            shared++;
        json_begin_item(out);
        g_string_append_c(out, '[');
        json_item_number(out, (int64_t)entry->count);
        json_item_number(out, shared);
        for (char **name = stack + shared; *name; name++)
            json_item_number(out, number_of(numbers, names, *name));
        g_string_append_c(out, ']');
        g_strfreev(previous);
        previous = stack;
    }
    g_string_append_c(g_string_append(out, names->str), ']');
}

void flame_graph_print(const struct profile *profile, const char *title, const char *subtitle,
                       FILE *out) {
    g_autoptr(GString) data = g_string_new("{");
    g_autofree char *plain_title = terminal_text(title);
    json_member_string(data, "title", plain_title);
    json_member_string(data, "subtitle", subtitle);
    append_stacks(data, profile);
    g_string_append_c(data, '}');
    const char *text = (const char *)page;
    const char *place = strstr(text, PLACE_OF_DATA);
    fwrite(text, 1, place - text, out);
    /* With no "<", nothing in it can end the element that holds it. */
    for (const char *next = data->str; *next; next++) {
        if (*next == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(*next, out);
    }
    fputs(place + strlen(PLACE_OF_DATA), out);
}
