#include "cli/profile.h"

#include "support/terminal.h"

#include <inttypes.h>

void profile_init(struct profile *profile) {
    *profile = (struct profile){g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                                g_string_new(NULL)};
}

void profile_deinit(struct profile *profile) {
    g_hash_table_unref(profile->counts);
    g_hash_table_unref(profile->names);
    g_string_free(profile->scratch, true);
}

static void push(struct profile *profile, const char *name) {
    char *text = g_hash_table_lookup(profile->names, name);
    if (!text) {
        text = terminal_text(*name ? name : "[unnamed]");
        g_hash_table_insert(profile->names, g_strdup(name), text);
    }
    if (profile->scratch->len > 0)
        g_string_append_c(profile->scratch, PROFILE_SEPARATOR);
    g_string_append(profile->scratch, text);
}

static void finish_stack(struct profile *profile, uint64_t count) {
    GString *stack = profile->scratch;
    struct profile_entry *entry = g_hash_table_lookup(profile->counts, stack->str);
    if (!entry && count > 0) {
        entry = g_malloc0(sizeof *entry + stack->len + 1);
        g_hash_table_insert(profile->counts, memcpy(entry->stack, stack->str, stack->len), entry);
    }
    if (entry)
        entry->count += count;
    profile->total += count;
    g_string_truncate(stack, 0);
}

/* Addresses would split a function that has no name into a frame for each instruction. */
static void push_nameless(struct profile *profile, const struct frame *frame) {
    const struct mapping *mapping = frame->mapping;
    const char *module = mapping && mapping->module ? mapping->module_name : "unknown";
    g_autofree char *name = g_strdup_printf(module[0] == '[' ? "%s" : "[%s]", module);
    push(profile, name);
}

void profile_add_thread(struct profile *profile, const struct thread *thread, struct labels *labels,
                        enum symbol_level level, uint64_t count) {
    const struct stack *stack = &thread->stack;
    push(profile, thread->name);
    if (stack->end != END_OUTERMOST)
        push(profile, stack->count > 0 ? "[truncated]" : "[no stack]");
    for (size_t i = stack->count; i-- > 0;) {
        const struct frame *frame = &stack->frames[i];
        struct label_list list = labels_find(labels, frame, level);
        for (size_t j = list.count; j-- > 0;) {
            if (list.labels[j].function)
                push(profile, list.labels[j].function);
            else
                push_nameless(profile, frame);
        }
        if (frame->follows_gap)
            push(profile, "[missing frames]");
    }
    finish_stack(profile, count);
}

void profile_add_note(struct profile *profile, const char *name, const char *note, uint64_t count) {
    push(profile, name);
    push(profile, note);
    finish_stack(profile, count);
}

static int compare_entries(const void *a, const void *b) {
    return strcmp((*(struct profile_entry *const *)a)->stack,
                  (*(struct profile_entry *const *)b)->stack);
}

GPtrArray *profile_sort(const struct profile *profile) {
    GPtrArray *entries = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, profile->counts);
    for (void *entry; g_hash_table_iter_next(&iterator, NULL, &entry);)
        g_ptr_array_add(entries, entry);
    g_ptr_array_sort(entries, compare_entries);
    return entries;
}

void profile_print_folded(const struct profile *profile, FILE *out) {
    g_autoptr(GPtrArray) entries = profile_sort(profile);
    for (size_t i = 0; i < entries->len; i++) {
        const struct profile_entry *entry = entries->pdata[i];
        for (const char *next = entry->stack; *next; next++)
            putc_unlocked(*next == PROFILE_SEPARATOR ? ';' : *next == ';' ? ':' : *next, out);
        fprintf(out, " %" PRIu64 "\n", entry->count);
    }
}
