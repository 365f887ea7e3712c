#include "targets/remote/run_control.h"

#include "targets/remote/run_steps.h"

#include <poll.h>

enum {
    MAX_WAITING_SIGNALS = 1 << 16,
    INTERRUPT_AGAIN_US = 1000000,
};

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

void run_control_note_stop(struct run_control *control, const char *text, struct stop_reply stop,
                           bool may_be_ours) {
    struct stub *stub = control->stub;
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

/* lldb-server resumes threads one by one, and says that it has failed if an early one meanwhile
 * ends the rest by an exit or an exec. That stop then follows. */
static bool is_overtaken_resume(const struct run_control *control, const char *text) {
    struct link *link = &control->stub->link;
    return control->is_running && control->stub->is_lldb && strcmp(text, "E1e") == 0 &&
           link_listen(link, g_get_monotonic_time() + link->patience_us);
}

static bool note_events(struct run_control *control, bool may_be_ours) {
    GQueue *events = &control->stub->link.events;
    bool has_any = events->length > 0;
    while (events->length > 0) {
        g_autofree char *text = g_queue_pop_head(events);
        if (control->is_attached && !is_overtaken_resume(control, text))
            run_control_note_stop(control, text, stop_reply_parse(text), may_be_ours);
    }
    return has_any;
}

static void on_queued_stop(void *context, uint64_t count, const GString *reply) {
    struct run_control *control = context;
    if (strcmp(reply->str, "OK") == 0)
        return;
    const char *text = count < MAX_WAITING_SIGNALS ? reply->str : "";
    run_control_note_stop(control, text, stop_reply_parse(text), false);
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

void run_control_halt(struct run_control *control) {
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
void run_control_go(struct run_control *control) {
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
        run_control_hang_up(control);
    if (has_exited)
        return FAIL(error, ERROR_NO_SUCH_PROCESS, "process %d at %s has exited", control->stub->pid,
                    link->address);
    return link_check(link, error);
}

bool run_control_hold(struct run_control *control, struct error *error) {
    g_rec_mutex_lock(&control->lock);
    if (control->hold_count++ == 0 && !control->has_hung_up)
        run_control_halt(control);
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
            run_control_go(control);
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
