#include "targets/remote/run_control.h"

#include "targets/remote/stop_reply.h"

#include <poll.h>

enum {
    MAX_WAITING_SIGNALS = 1 << 16,
    MAX_DELIVERY_ROUNDS = 16,
    INTERRUPT_AGAIN_US = 1000000,
};

#define MONITOR_EXIT "qRcmd,65786974"

#define LOCKED(control)                                                                            \
    __attribute__((unused)) g_autoptr(GRecMutexLocker) locker =                                    \
        g_rec_mutex_locker_new(&(control)->lock)

void run_control_init(struct run_control *control, struct stub *stub, struct page_cache *memory) {
    *control =
        (struct run_control){stub,
                             memory,
                             run_monitor_create(),
                             {THREAD_PAUSED},
                             .run_count = 1,
                             .signals = g_array_new(false, false, sizeof(struct stop_reply))};
    g_rec_mutex_init(&control->lock);
}

void run_control_deinit(struct run_control *control) {
    run_control_detach(control);
    if (control->listener)
        g_thread_join(control->listener);
    run_monitor_release(control->monitor);
    g_array_unref(control->signals);
    g_rec_mutex_clear(&control->lock);
}

/* It is published only once it is true of every thread. */
static void set_status(struct run_control *control, struct run_status status) {
    control->status = status;
    control->has_news = true;
}

/* `may_be_ours` if we asked for a stop, so that the signal may be the stub's way to say so. */
static void note_stop(struct run_control *control, const char *text, bool may_be_ours) {
    struct stub *stub = control->stub;
    struct stop_reply stop = stop_reply_parse(text);
    struct run_status status = {THREAD_EXITED, stop.tid};
    if (stop.kind != STOP_EXITED)
        signal_name(stub, stop.number, status.signal, sizeof status.signal);
    if (stop.kind == STOP_MALFORMED || control->signals->len == MAX_WAITING_SIGNALS) {
        link_fail(&stub->link, "sent \"%.40s\", which is no stop that was due", text);
    } else if (stop.kind == STOP_EXITED || stop.kind == STOP_KILLED) {
        status.exit_code = stop.number;
        control->is_attached = false;
        set_status(control, status);
    } else if (stop.kind == STOP_EXEC) {
        control->has_execed = true;
    } else if (stop.number != 0 && !signal_is_withheld(stub, stop.number) &&
               !(may_be_ours && signal_may_be_stubs(stub, stop.number))) {
        g_array_append_val(control->signals, stop);
        status.state = THREAD_STOPPED;
        if (signal_is_fatal(stub, stop.number) && control->status.state != THREAD_STOPPED)
            set_status(control, status);
    }
}

static bool note_events(struct run_control *control, bool may_be_ours) {
    GQueue *events = &control->stub->link.events;
    bool has_any = events->length > 0;
    while (events->length > 0) {
        g_autofree char *text = g_queue_pop_head(events);
        if (control->is_attached)
            note_stop(control, text, may_be_ours);
    }
    return has_any;
}

static bool names_process(const GString *reply) {
    struct stop_reply stop = stop_reply_parse(reply->str);
    return stop.kind != STOP_EXITED && stop.kind != STOP_KILLED && reply->len &&
           reply->str[0] != 'E';
}

static void on_first_stop(void *context, uint64_t pid, const GString *reply) {
    struct run_control *control = context;
    struct stop_reply stop = stop_reply_parse(reply->str);
    if (!names_process(reply)) {
        control->is_attached = link_fail(&control->stub->link, "has no process");
        return;
    }
    control->stub->pid = stop.pid ? stop.pid : pid ? (int)pid : stop.tid;
    note_stop(control, reply->str, true);
}

/* A stub that has a process already must not be told to attach: it would then never let go. */
static void on_stop_before_attach(void *context, uint64_t pid, const GString *reply) {
    struct run_control *control = context;
    if (names_process(reply)) {
        on_first_stop(control, pid, reply);
        return;
    }
    control->is_extended = true;
    link_ask(&control->stub->link, NULL, NULL, 0, "!");
    link_ask(&control->stub->link, on_first_stop, control, pid, "vAttach;%x", (int)pid);
}

static void on_process_info(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    struct stub *stub = context;
    const char *pid = packet_field(reply->str, "pid");
    if (pid)
        stub->pid = packet_thread_id(pid, &stub->pid);
}

void run_control_ask_for_process(struct run_control *control, int pid) {
    struct stub *stub = control->stub;
    /* Until the stub says otherwise, there may be something to detach from. */
    control->is_attached = true;
    stub->pid = pid;
    if (pid) {
        link_ask(&stub->link, on_stop_before_attach, control, pid, "?");
        /* If the attach fails, gdbserver would keep what follows, and answer it to its next client.
         */
        link_flush(&stub->link);
    } else {
        link_ask(&stub->link, on_first_stop, control, 0, "?");
    }
    if (stub->is_lldb)
        link_ask(&stub->link, on_process_info, stub, 0, "qProcessInfo");
    signals_ask_to_pass(stub);
    signals_ask_to_keep(stub, false);
}

bool run_control_confirm(struct run_control *control, int pid, struct error *error) {
    const struct link *link = &control->stub->link;
    if (control->is_attached && pid && control->stub->pid != pid && !link->has_failed)
        return FAIL(
            error, ERROR_NO_SUCH_PROCESS,
            "the stub at %s has process %d, not %d; give a pid only with `gdbserver --multi`",
            link->address, control->stub->pid, pid);
    if (control->is_attached)
        return link_check(link, error);
    if (pid)
        return FAIL(error, ERROR_NO_SUCH_PROCESS,
                    "the stub at %s could not attach to process %d; it needs `gdbserver --multi`, "
                    "and a process that it may trace",
                    link->address, pid);
    return FAIL(error, ERROR_NO_SUCH_PROCESS,
                "the stub at %s has no process; for `gdbserver --multi`, give a pid too",
                link->address);
}

static void on_queued_stop(void *context, uint64_t count, const GString *reply) {
    struct run_control *control = context;
    if (strcmp(reply->str, "OK") == 0)
        return;
    note_stop(control, count < MAX_WAITING_SIGNALS ? reply->str : "", false);
    if (control->is_attached)
        link_ask(&control->stub->link, on_queued_stop, control, count + 1, "vStopped");
}

/* gdbserver's interrupt is a SIGINT to the whole process group, which would kill the program's
 * children, and never stops a program that blocks it. So the process runs in non-stop mode. Back in
 * all-stop mode, "?" stops every thread with a SIGSTOP that nobody sees. */
static void halt_non_stop(struct run_control *control) {
    struct link *link = &control->stub->link;
    bool has_queue = note_events(control, false);
    if (!control->is_attached)
        return;
    link_ask(link, NULL, NULL, 0, "QNonStop:0");
    link_ask(link, NULL, NULL, 0, "?");
    link_flush(link);
    has_queue |= note_events(control, false);
    if (has_queue && control->is_attached) {
        link_ask(link, on_queued_stop, control, 0, "vStopped");
        link_flush(link);
    }
}

/* vgdb misses an interrupt that comes hard on the heels of a resume. */
static void interrupt(struct run_control *control) {
    struct link *link = &control->stub->link;
    int64_t deadline = g_get_monotonic_time() + link->patience_us;
    for (int64_t now; (now = g_get_monotonic_time()) < deadline && !link->has_failed;) {
        link_interrupt(link);
        link_listen(link,
                    control->stub->is_lldb ? deadline : MIN(deadline, now + INTERRUPT_AGAIN_US));
        if (note_events(control, true))
            return;
    }
    link_fail(link, "did not stop its process within %g s",
              (double)link->patience_us / G_USEC_PER_SEC);
}

static void halt(struct run_control *control) {
    struct stub *stub = control->stub;
    link_listen(&stub->link, 0);
    if (stub->runs_non_stop && control->is_running) {
        halt_non_stop(control);
    } else if (!note_events(control, false) && control->is_running) {
        if (!stub->can_interrupt)
            return;
        interrupt(control);
    }
    control->is_running = false;
}

/* A plain "c" would discard the signal that the process stopped for. */
static void go(struct run_control *control) {
    struct stub *stub = control->stub;
    bool names_threads = stub->runs_non_stop || stub->is_lldb;
    g_autoptr(GString) request = g_string_new(names_threads ? "vCont;" : "");
    /* A fault that does not fit in the packet happens again. */
    size_t room = names_threads ? stub->chunk_size : 1;
    for (size_t i = 0; i < control->signals->len && request->len < room; i++) {
        const struct stop_reply *stop = &g_array_index(control->signals, struct stop_reply, i);
        g_string_append_printf(request, "C%02x", stop->number);
        if (names_threads)
            g_string_append_printf(request, ":%s;", stub_thread_id(stub, stop->tid).text);
    }
    if (names_threads || control->signals->len == 0)
        g_string_append_c(request, 'c');
    g_array_set_size(control->signals, 0);
    if (stub->runs_non_stop)
        link_tell(&stub->link, "QNonStop:1", true);
    link_tell(&stub->link, request->str, stub->runs_non_stop);
    control->is_running = true;
    control->run_count++;
}

/* gdbserver leaves its process frozen if the socket merely closes. So a detach is sent even to a
 * stub that has stopped making sense: it may still hear. */
static void hang_up(struct run_control *control) {
    struct stub *stub = control->stub;
    if (control->has_hung_up)
        return;
    char request[16] = "D";
    if (stub->is_multiprocess && stub->pid)
        g_snprintf(request, sizeof request, "D;%x", stub->pid);
    bool can_detach = control->is_attached && (!control->is_running || stub->runs_non_stop);
    if (can_detach && !stub->link.has_failed) {
        link_ask(&stub->link, NULL, NULL, 0, "%s", request);
        link_flush(&stub->link);
        can_detach = false;
    }
    /* On a pipe, `gdbserver --multi` would spin for ever once its input has ended. */
    bool must_exit = control->is_extended && stub->link.transport.command != 0;
    link_hang_up(&stub->link, can_detach ? request : must_exit ? MONITOR_EXIT : NULL);
    control->has_hung_up = true;
}

/* Acts on what has been learnt. Fails if the process or the connection has gone. */
static bool settle(struct run_control *control, struct error *error) {
    const struct link *link = &control->stub->link;
    bool has_exited = control->status.state == THREAD_EXITED;
    if (link->has_failed && !has_exited && !control->has_hung_up)
        set_status(control, (struct run_status){.is_lost = true, .error = link->error});
    if (control->has_news)
        run_monitor_publish(control->monitor, &control->status);
    control->has_news = false;
    if (has_exited || link->has_failed)
        hang_up(control);
    if (has_exited)
        return FAIL(error, ERROR_NO_SUCH_PROCESS, "process %d at %s has exited", control->stub->pid,
                    link->address);
    return link_check(link, error);
}

bool run_control_hold(struct run_control *control, struct error *error) {
    g_rec_mutex_lock(&control->lock);
    if (control->hold_count++ == 0 && !control->has_hung_up)
        halt(control);
    return settle(control, error) &&
           (!control->is_running ||
            FAIL(error, ERROR_UNSUPPORTED,
                 "the stub at %s looks like qemu-user, which cannot interrupt a running program; "
                 "`wait` for it to stop",
                 control->stub->link.address));
}

bool run_control_release(struct run_control *control, struct error *error) {
    if (--control->hold_count == 0) {
        link_flush(&control->stub->link);
        if (!control->is_running) /* A reply too many puts all that was read in doubt. */
            note_events(control, false);
        if (control->status.state == THREAD_RUNNING && !control->is_running)
            go(control);
        page_cache_clear(control->memory);
    }
    bool ok = settle(control, error);
    g_rec_mutex_unlock(&control->lock);
    return ok;
}

/* False once there is nothing more to hear. */
static bool hear(struct run_control *control) {
    LOCKED(control);
    struct error ignored;
    if (!link_listen(&control->stub->link, 0))
        return settle(control, &ignored);
    run_control_hold(control, &ignored);
    return run_control_release(control, &ignored);
}

/* Hanging up shuts the socket down, which ends the wait. */
static void *listen_to_stub(void *context) {
    struct run_control *control = context;
    while (hear(control))
        transport_wait(&control->stub->link.transport, POLLIN, G_MAXINT64 / 2);
    return NULL;
}

bool run_control_listen(struct run_control *control, struct error *error) {
    control->listener = g_thread_try_new("remote", listen_to_stub, control, NULL);
    return control->listener || FAIL(error, ERROR_SYSTEM, "there is no room for another thread");
}

bool run_control_check(struct run_control *control, enum thread_state *state, struct error *error) {
    LOCKED(control);
    *state = control->status.state;
    return settle(control, error);
}

bool run_control_pause(struct run_control *control, struct error *error) {
    bool is_held = run_control_hold(control, error);
    if (is_held && control->status.state == THREAD_RUNNING)
        set_status(control, (struct run_status){THREAD_PAUSED});
    return run_control_release(control, error) && is_held;
}

void run_control_resume(struct run_control *control) {
    LOCKED(control);
    struct error ignored;
    if (control->status.state == THREAD_RUNNING)
        return;
    if (run_control_hold(control, &ignored))
        set_status(control, (struct run_status){THREAD_RUNNING});
    run_control_release(control, &ignored);
}

/* Where a detach would drop the signals that the program stopped for, it first runs for a moment.
 */
static void hand_over_signals(struct run_control *control) {
    struct stub *stub = control->stub;
    bool has_trap = false;
    for (size_t i = 0; i < control->signals->len; i++)
        has_trap |=
            signal_is_trap(stub, g_array_index(control->signals, struct stop_reply, i).number);
    if (control->signals->len == 0 || signals_ask_to_keep(stub, has_trap) || !stub->can_interrupt)
        return;
    for (int round = 0; round < MAX_DELIVERY_ROUNDS && control->signals->len > 0 &&
                        control->is_attached && !stub->link.has_failed;
         round++) {
        go(control);
        halt(control);
    }
}

void run_control_detach(struct run_control *control) {
    LOCKED(control);
    if (control->is_attached && !control->has_hung_up) {
        halt(control);
        hand_over_signals(control);
    }
    hang_up(control);
    run_monitor_close(control->monitor);
}
