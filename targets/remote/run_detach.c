/* The end of run control: letting the process go, with no signal lost. */
#include "targets/remote/run_steps.h"

enum {
    MAX_DELIVERY_ROUNDS = 16
};

#define MONITOR_EXIT "qRcmd,65786974"

/* gdbserver leaves its process frozen if the socket merely closes. So a detach is sent even to a
 * stub that has stopped making sense: it may still hear. */
void run_control_hang_up(struct run_control *control) {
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
        run_control_go(control);
        run_control_halt(control);
    }
}

void run_control_detach(struct run_control *control) {
    LOCKED(control);
    if (control->is_attached && !control->has_hung_up) {
        run_control_halt(control);
        hand_over_signals(control);
    }
    run_control_hang_up(control);
    run_monitor_close(control->monitor);
}
