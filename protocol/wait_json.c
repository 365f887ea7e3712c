#include "protocol/wait_json.h"

static void append_files(GString *out, const GArray *files) {
    g_string_append(out, ",\"files\":[");
    for (size_t i = 0; i < files->len; i++) {
        const struct open_file *file = &g_array_index(files, struct open_file, i);
        json_begin_item(out);
        g_string_append_c(out, '{');
        if (file->descriptor >= 0)
            json_member_number(out, "fd", file->descriptor);
        json_member_string(out, "path", file->path);
        json_member_string(out, "protocol", file->protocol);
        json_member_string(out, "local", file->local);
        json_member_string(out, "peer", file->peer);
        g_string_append_c(out, '}');
    }
    g_string_append_c(out, ']');
}

static void append_flag(GString *out, const char *key, bool is_set) {
    if (is_set)
        json_member_boolean(out, key, true);
}

void json_member_wait(GString *out, const struct thread_wait *wait) {
    static const char *const kinds[] = {NULL,    "files",  "child", "futex",
                                        "mutex", "rwlock", "thread"};
    if (!wait)
        return;
    g_string_append(out, ",\"waitsFor\":{");
    json_member_string(out, "syscall", wait->call_name);
    json_member_string(out, "kind", kinds[wait->kind]);
    if (wait->files)
        append_files(out, wait->files);
    append_flag(out, "moreFiles", wait->has_more_files);
    if (wait->children) {
        g_string_append(out, ",\"children\":[");
        for (size_t i = 0; i < wait->children->len; i++)
            json_item_number(out, g_array_index(wait->children, int, i));
        g_string_append_c(out, ']');
    }
    if (wait->address && wait->kind != WAIT_THREAD)
        json_member_address(out, "address", wait->address);
    json_member_string(out, "symbol", wait->symbol);
    if (wait->holder)
        json_member_number(out, wait->kind == WAIT_THREAD ? "thread" : "holder", wait->holder);
    append_flag(out, "abandoned", wait->is_abandoned);
    append_flag(out, "timed", wait->has_timeout);
    g_string_append_c(out, '}');
}

static void append_deadlock(GString *out, const GArray *threads, const struct thread *first) {
    g_autoptr(GString) locks = g_string_new("],\"locks\":[");
    g_string_append(out, "{\"threads\":[");
    const struct thread *thread = first;
    do {
        json_item_number(out, thread->tid);
        if (thread->wait->kind != WAIT_THREAD) {
            char text[JSON_ADDRESS_SIZE];
            json_begin_item(locks);
            g_string_append_len(locks, text, json_put_address(text, thread->wait->address) - text);
        }
        thread = thread_list_find(threads, thread->wait->holder);
    } while (thread != first);
    g_string_append(g_string_append(out, locks->str), "]}");
}

void json_member_deadlocks(GString *out, const GArray *threads) {
    size_t count = 0;
    for (size_t i = 0; i < threads->len; i++) {
        const struct thread *thread = &g_array_index(threads, struct thread, i);
        if (!thread->wait || thread->wait->deadlock != thread->tid)
            continue;
        g_string_append(out, count++ ? "," : ",\"deadlocks\":[");
        append_deadlock(out, threads, thread);
    }
    if (count > 0)
        g_string_append_c(out, ']');
}
