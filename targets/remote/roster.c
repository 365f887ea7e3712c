#include "targets/remote/roster.h"

enum {
    MAX_THREADS = 1 << 17,
    LIKELY_LIST_SIZE = 128 << 10, /* About 2,500 threads. */
    FIRST_BATCH_SIZE = 72,
};

void roster_deinit(struct roster *roster) {
    g_clear_pointer(&roster->threads, g_array_unref);
    document_deinit(&roster->document);
}

/* A stub in --multi mode lists the threads of its other processes too. */
static void add(struct roster *roster, const char *id, const char *name) {
    int pid = roster->stub->pid;
    struct thread thread = {packet_thread_id(id, &pid)};
    g_strlcpy(thread.name, name, sizeof thread.name);
    if (roster->threads->len == MAX_THREADS)
        link_fail(&roster->stub->link, "lists more than the limit of %d threads", MAX_THREADS);
    else if (thread.tid && pid == roster->stub->pid)
        g_array_append_val(roster->threads, thread);
}

static reply_handler on_ids;

/* Most stubs give one id for each request, and go on saying "l" after the last. */
static void ask_ids(struct roster *roster, size_t count) {
    struct stub *stub = roster->stub;
    roster->open_count = !stub->link.is_pipelined ? 1 : stub->is_lldb ? 2 : count;
    for (size_t i = 0; i < roster->open_count; i++)
        link_ask(&stub->link, on_ids, roster, 0, "q%cThreadInfo",
                 roster->asked_count++ ? 's' : 'f');
}

static void on_ids(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    struct roster *roster = context;
    roster->is_over |= reply->str[0] != 'm';
    for (const char *mark = reply->str; mark && !roster->is_over; mark = strchr(mark + 1, ','))
        add(roster, mark + 1, "");
    if (--roster->open_count > 0 || roster->is_over)
        return;
    if (roster->asked_count > MAX_THREADS)
        link_fail(&roster->stub->link, "lists threads without end");
    else
        ask_ids(roster, 4 * roster->asked_count);
}

void roster_ask(struct roster *roster) {
    g_clear_pointer(&roster->threads, g_array_unref);
    roster->threads = thread_list_create();
    roster->asked_count = 0;
    roster->is_over = false;
    if (stub_offers(roster->stub, "qXfer:threads:read"))
        document_ask(&roster->document, roster->stub, "threads", "", LIKELY_LIST_SIZE);
    else
        ask_ids(roster, FIRST_BATCH_SIZE);
}

static void on_thread(void *roster, const char *name, const char **attributes, const char *text) {
    (void)text;
    if (strcmp(name, "thread") != 0 || !attribute_text(attributes, "id"))
        return;
    g_autofree char *thread_name = attribute_bytes(attributes, "name");
    add(roster, attribute_text(attributes, "id"), thread_name);
}

static void on_stop_info(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    struct thread *thread = context;
    const char *plain = packet_field(reply->str, "name");
    const char *hex = packet_field(reply->str, "hexname");
    if (plain)
        memcpy(thread->name, plain, MIN(strcspn(plain, ";"), sizeof thread->name - 1));
    else if (hex)
        hex_decode(hex, MIN(strcspn(hex, ";") / 2, sizeof thread->name - 1),
                   (uint8_t *)thread->name);
}

void roster_read(struct roster *roster) {
    struct stub *stub = roster->stub;
    if (roster->document.is_whole)
        document_parse(&roster->document, on_thread, roster);
    thread_list_sort(roster->threads);
    for (size_t i = 0; i < roster->threads->len && stub->is_lldb; i++) {
        struct thread *thread = &g_array_index(roster->threads, struct thread, i);
        link_ask(&stub->link, on_stop_info, thread, 0, "qThreadStopInfo%x", thread->tid);
    }
    /* The plainest stubs know nothing of threads. */
    if (roster->threads->len == 0 && !roster->document.is_whole) {
        struct thread only = {MAX(stub->pid, 1)};
        g_array_append_val(roster->threads, only);
        stub->lacks_threads = true;
    }
}
