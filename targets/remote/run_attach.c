/* The start of run control: finding the stub's process, or having it attach to one. */
#include "targets/remote/run_steps.h"

/* False if the reply names no process. */
static bool take_first_stop(struct run_control *control, int pid, const GString *reply) {
    struct stop_reply stop = stop_reply_parse(reply->str);
    if (stop.kind == STOP_EXITED || stop.kind == STOP_KILLED || !reply->len || reply->str[0] == 'E')
        return false;
    control->stub->pid = stop.pid ? stop.pid : pid ? pid : stop.tid;
    run_control_note_stop(control, reply->str, stop, true);
    return true;
}

static void on_first_stop(void *context, uint64_t pid, const GString *reply) {
    struct run_control *control = context;
    if (!take_first_stop(control, (int)pid, reply))
        control->is_attached = link_fail(&control->stub->link, "has no process");
}

/* A stub that has a process already must not be told to attach: it would then never let go. */
static void on_stop_before_attach(void *context, uint64_t pid, const GString *reply) {
    struct run_control *control = context;
    if (take_first_stop(control, (int)pid, reply))
        return;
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
