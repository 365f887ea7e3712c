#include "cli/wait_text.h"

enum {
    MAX_SHOWN_IDS = 8
};

static void append_file(GString *text, const cJSON *file) {
    const char *path = json_string(file, "path");
    const char *protocol = json_string(file, "protocol");
    const char *local = json_string(file, "local");
    const char *peer = json_string(file, "peer");
    if (protocol)
        g_string_append_printf(text, "%s ", protocol);
    g_string_append(text, local ? local : path ? path : "a file that has been closed");
    if (peer)
        g_string_append_printf(text, " -> %s", peer);
    if (cJSON_HasObjectItem(file, "fd"))
        g_string_append_printf(text, " (fd %d)", (int)json_integer(file, "fd"));
}

static void append_files(GString *text, const cJSON *wait) {
    const cJSON *file;
    cJSON_ArrayForEach (file, cJSON_GetObjectItem(wait, "files")) {
        append_file(text, file);
        g_string_append(text, file->next ? ", " : json_flag(wait, "moreFiles") ? " and more" : "");
    }
}

static void append_ids(GString *text, const cJSON *ids) {
    const cJSON *id = ids->child;
    for (int count = 0; id && count < MAX_SHOWN_IDS; id = id->next)
        g_string_append_printf(text, "%s%d", count++ ? ", " : "", id->valueint);
    if (id)
        g_string_append_printf(text, " and %d more", cJSON_GetArraySize(ids) - MAX_SHOWN_IDS);
}

static void append_children(GString *text, const cJSON *children) {
    int count = cJSON_GetArraySize(children);
    g_string_append(text, count == 0 ? "a child" : count == 1 ? "child " : "any of the children ");
    if (count > 0)
        append_ids(text, children);
}

static void append_lock(GString *text, const cJSON *wait, const char *kind, int tid) {
    const char *address = json_string(wait, "address");
    const char *symbol = json_string(wait, "symbol");
    int holder = (int)json_integer(wait, "holder");
    g_string_append_printf(text, "%s %s", kind, address ? address : "?");
    if (symbol)
        g_string_append_printf(text, " (%s)", symbol);
    if (holder && holder == tid)
        g_string_append(text, ", which it holds itself");
    else if (holder)
        g_string_append_printf(text, ", held by thread %d", holder);
    else if (json_flag(wait, "abandoned"))
        g_string_append(text, ", held by a thread that is gone");
}

/* Appends what follows "waits". The name of the call adds nothing to that of a lock. */
static void append_wait(GString *text, const cJSON *thread) {
    const cJSON *wait = cJSON_GetObjectItem(thread, "waitsFor");
    const char *call = json_string(wait, "syscall");
    const char *kind = json_string(wait, "kind");
    if (!kind) {
        g_string_append_printf(text, "in %s", call ? call : "?");
    } else if (strcmp(kind, "files") == 0) {
        g_string_append_printf(text, "in %s on ", call ? call : "?");
        append_files(text, wait);
    } else if (strcmp(kind, "child") == 0) {
        g_string_append_printf(text, "in %s for ", call ? call : "?");
        append_children(text, cJSON_GetObjectItem(wait, "children"));
    } else if (strcmp(kind, "thread") == 0) {
        int joined = (int)json_integer(wait, "thread");
        g_string_append_printf(text, joined ? "to join thread %d" : "to join a thread", joined);
    } else {
        g_string_append(text, strcmp(kind, "futex") == 0 ? "on " : "for ");
        append_lock(text, wait, kind, (int)json_integer(thread, "tid"));
    }
    if (json_flag(wait, "timed"))
        g_string_append(text, ", with a timeout");
}

void page_print_waits(struct page *page, const cJSON *threads) {
    g_autoptr(cJSON) lines = cJSON_CreateObject(); /* From each text to its tids, in order. */
    g_autoptr(GHashTable) by_text = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) text = g_string_new(NULL);
    const cJSON *thread;
    cJSON_ArrayForEach (thread, threads) {
        if (!cJSON_HasObjectItem(thread, "waitsFor"))
            continue;
        append_wait(g_string_truncate(text, 0), thread);
        cJSON *tids = g_hash_table_lookup(by_text, text->str);
        if (!tids) {
            tids = cJSON_AddArrayToObject(lines, text->str);
            g_hash_table_insert(by_text, tids->string, tids);
        }
        cJSON_AddItemToArray(tids, cJSON_CreateNumber((double)json_integer(thread, "tid")));
    }
    int thread_count = cJSON_GetArraySize(threads);
    const cJSON *tids;
    cJSON_ArrayForEach (tids, lines) {
        int count = cJSON_GetArraySize(tids);
        g_string_truncate(text, 0);
        if (count < thread_count)
            append_ids(text, tids);
        else if (count > 1)
            g_string_append(text, "all");
        page_print(page, STYLE_PLAIN, "  %s%s%s %s", text->str, text->len ? " " : "",
                   count == 1 ? "waits" : "wait", tids->string);
        page_end_line(page);
    }
}

void page_print_deadlocks(struct page *page, const cJSON *deadlocks, GHashTable *threads) {
    g_autoptr(GString) text = g_string_new(NULL);
    const cJSON *deadlock;
    cJSON_ArrayForEach (deadlock, deadlocks) {
        const cJSON *tids = cJSON_GetObjectItem(deadlock, "threads");
        int count = cJSON_GetArraySize(tids);
        page_end_line(page);
        page_print(page, STYLE_WARNING, "Deadlock of %d thread%s:", count, count == 1 ? "" : "s");
        page_end_line(page);
        const cJSON *tid;
        cJSON_ArrayForEach (tid, tids) {
            const cJSON *thread = g_hash_table_lookup(threads, GINT_TO_POINTER(tid->valueint));
            const char *name = json_string(thread, "name");
            append_wait(g_string_truncate(text, 0), thread);
            page_print(page, STYLE_PLAIN, "  Thread %d \"%s\" waits %s", tid->valueint,
                       name ? name : "", text->str);
            page_end_line(page);
        }
    }
}
