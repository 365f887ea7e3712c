#include "targets/remote/remote.h"

#include "targets/remote/remote_capture.h"
#include "targets/remote/roster.h"
#include "targets/thread_signal.h"

struct remote {
    struct target target;
    struct stub stub;
    struct page_cache memory;
    struct run_control control;
    struct remote_map map;
    struct roster roster;
    uint64_t roster_run;     /* The control's `run_count` when the roster was asked for. */
    struct document siginfo; /* Of the thread that a signal has stopped, if any. */
    GHashTable *extents;
    bool is_one_off;
    const atomic_bool *is_unwanted;
    atomic_size_t *open_count;
};

static struct run_control *control_of(struct target *target) {
    return &((struct remote *)target)->control;
}

static bool check(struct target *target, enum thread_state *state, struct error *error) {
    return run_control_check(control_of(target), state, error);
}

/* lldb-server does not convert its own layout to that of a 32-bit program. */
static void ask_for_siginfo(struct remote *remote) {
    struct stub *stub = &remote->stub;
    const struct run_status *status = &remote->control.status;
    document_deinit(&remote->siginfo);
    if (status->state != THREAD_STOPPED || !stub_offers(stub, "qXfer:siginfo:read") ||
        (stub->is_lldb && (!remote->target.arch || remote->target.arch->format.word_size < 8)))
        return;
    link_ask(&stub->link, NULL, NULL, 0, "Hg%s", stub_thread_id(stub, status->tid).text);
    document_ask(&remote->siginfo, stub, "siginfo", "", 0);
}

static void describe_signal(const struct remote *remote, struct thread *thread) {
    const struct arch *arch = remote->target.arch;
    const GString *text = remote->siginfo.text;
    g_strlcpy(thread->signal, remote->control.status.signal, sizeof thread->signal);
    if (!text)
        return;
    struct cursor siginfo =
        cursor_at((struct bytes){(const uint8_t *)text->str, text->len}, 0, arch->format);
    thread_read_siginfo(thread, arch, &siginfo);
}

/* Returns whether the roster is being read anew. */
static bool ask_for_lists(struct remote *remote) {
    bool is_stale = remote->roster_run != remote->control.run_count;
    remote->roster_run = remote->control.run_count;
    if (is_stale)
        roster_ask(&remote->roster);
    remote_map_ask(&remote->map);
    return is_stale;
}

static bool refresh(struct remote *remote, struct error *error) {
    bool is_stale = ask_for_lists(remote);
    ask_for_siginfo(remote);
    if (!link_flush(&remote->stub.link))
        return link_check(&remote->stub.link, error);
    if (is_stale)
        roster_read(&remote->roster);
    return remote_map_describe(&remote->map, error);
}

/* `tid` is 0 for all of them. */
static void copy_roster(struct remote *remote, int tid, GArray *threads) {
    const struct run_status *status = &remote->control.status;
    link_flush(&remote->stub.link);
    for (size_t i = 0; i < remote->roster.threads->len; i++) {
        struct thread thread = g_array_index(remote->roster.threads, struct thread, i);
        bool is_bystander = status->state == THREAD_STOPPED && status->tid != thread.tid;
        thread.state = is_bystander ? THREAD_PAUSED : status->state;
        if (thread.state == THREAD_STOPPED)
            describe_signal(remote, &thread);
        if (thread.tid == remote->target.pid && thread.name[0])
            g_strlcpy(remote->target.name, thread.name, sizeof remote->target.name);
        if (tid == 0 || tid == thread.tid)
            g_array_append_val(threads, thread);
    }
    if (status->state == THREAD_STOPPED)
        thread_list_sort(threads);
    if (!remote->target.name[0] && remote->map.survey.program_path.text->len > 0) {
        g_autofree char *name = g_path_get_basename(remote->map.survey.program_path.text->str);
        g_strlcpy(remote->target.name, name, sizeof remote->target.name);
    }
}

static bool list_threads(struct target *target, GArray *threads, struct error *error) {
    struct remote *remote = (struct remote *)target;
    bool ok = run_control_hold(&remote->control, error) && refresh(remote, error);
    if (ok)
        copy_roster(remote, 0, threads);
    return run_control_release(&remote->control, error) && ok;
}

static bool capture(struct target *target, const struct capture_request *request, GArray *threads,
                    struct error *error) {
    struct remote *remote = (struct remote *)target;
    bool ok = run_control_hold(&remote->control, error) && refresh(remote, error);
    if (ok) {
        copy_roster(remote, request->tid, threads);
        remote_capture(&remote->map, &request->walk, threads, remote->extents, remote->is_unwanted);
    }
    ok = run_control_release(&remote->control, error) && ok;
    if (remote->is_one_off)
        run_control_detach(&remote->control);
    return ok &&
           (threads->len > 0 || request->tid == 0 ||
            FAIL(error, ERROR_NO_SUCH_THREAD, "process %d has no thread %d; `threads` lists them",
                 target->pid, request->tid));
}

static size_t read_memory(struct target *target, uint64_t runtime_address, void *out, size_t size) {
    struct remote *remote = (struct remote *)target;
    struct error ignored;
    size_t count = run_control_hold(&remote->control, &ignored)
                       ? page_cache_read(&remote->memory, runtime_address, out, size)
                       : 0;
    run_control_release(&remote->control, &ignored);
    return count;
}

static bool pause_remote(struct target *target, struct error *error) {
    return run_control_pause(control_of(target), error);
}

static void resume_remote(struct target *target) {
    run_control_resume(control_of(target));
}

static void detach(struct target *target) {
    run_control_detach(control_of(target));
}

static void warn(struct target *target, GPtrArray *warnings) {
    struct remote *remote = (struct remote *)target;
    faults_warn(&remote->map.faults, warnings);
    module_list_warn(remote->map.modules, target->map, warnings);
    page_cache_warn(&remote->memory, warnings);
}

static void destroy(struct target *target) {
    struct remote *remote = (struct remote *)target;
    run_control_deinit(&remote->control);
    g_hash_table_unref(remote->extents);
    document_deinit(&remote->siginfo);
    roster_deinit(&remote->roster);
    remote_map_deinit(&remote->map);
    page_cache_deinit(&remote->memory);
    stub_deinit(&remote->stub);
    (*remote->open_count)--;
    g_free(remote);
}

static bool meet(struct remote *remote, int pid, struct error *error) {
    struct run_control *control = &remote->control;
    struct link *link = &remote->stub.link;
    if (!stub_greet(&remote->stub))
        return FAIL(error, link->error.kind,
                    "%.400s. If it holds a process, that stays stopped until a client connects and "
                    "detaches",
                    link->error.message);
    run_control_ask_for_process(control, pid);
    ask_for_lists(remote);
    link_flush(link);
    if (!run_control_confirm(control, pid, error))
        return false;
    roster_read(&remote->roster);
    bool is_described = remote_map_describe(&remote->map, error);
    link_flush(link);
    /* A stub that gives no pid has named a thread, and the first thread's id is the process's. */
    if (!pid && !remote->stub.is_multiprocess && !remote->stub.is_lldb &&
        remote->roster.threads->len > 0)
        remote->stub.pid = g_array_index(remote->roster.threads, struct thread, 0).tid;
    remote->target.pid = remote->stub.pid;
    return run_control_confirm(control, pid, error) && is_described;
}

struct target *remote_target_create(const struct remote_options *remote_options,
                                    const struct target_options *options, struct error *error) {
    static const struct target_operations operations = {
        .check = check,
        .list_threads = list_threads,
        .capture = capture,
        .read = read_memory,
        .pause = pause_remote,
        .resume = resume_remote,
        .destroy = destroy,
        .detach = detach,
        .warn = warn,
    };
    struct remote *remote = g_new(struct remote, 1);
    *remote = (struct remote){.target.operations = &operations,
                              .roster.stub = &remote->stub,
                              .extents = g_hash_table_new(NULL, NULL),
                              .is_one_off = remote_options->is_one_off,
                              .is_unwanted = remote_options->is_unwanted,
                              .open_count = remote_options->open_count};
    (*remote->open_count)++;
    struct link *link = &remote->stub.link;
    link_init(link, remote_options->address, remote_options->timeout_ms * 1000,
              remote_options->round_trips);
    page_cache_init(&remote->memory, &remote->stub);
    run_control_init(&remote->control, &remote->stub, &remote->memory);
    remote_map_init(&remote->map, &remote->target, &remote->control, options->cache);
    remote->target.monitor = remote->control.monitor;
    if (target_init(&remote->target, &remote->map.source, options, error) &&
        transport_init(&link->transport, remote_options->address, remote_options->allows_command,
                       g_get_monotonic_time() + link->patience_us, error) &&
        meet(remote, remote_options->pid, error) &&
        (remote->is_one_off || run_control_listen(&remote->control, error)))
        return &remote->target;
    target_destroy(&remote->target);
    return NULL;
}
