/* Whether a target runs, for those who wait to hear that it no longer does. Thread-safe, and it may
 * outlive its target, so that a wait holds up no other use of it. */
#pragma once

#include "targets/target.h"

struct run_status {
    enum thread_state state; /* Running, paused, stopped or exited. */
    int tid;                 /* The thread that got the signal, or 0. */
    char signal[24];         /* What stopped or ended the process, or "". */
    int exit_code;           /* If it exited with no signal; -1 if that is not known. */
    bool is_lost;            /* Then only `error` counts. */
    struct error error;
};

/* For those who cannot block. It is called after each halt and at the close, on any thread and
 * under the monitor's lock. */
struct run_listener {
    void (*notify)(struct run_listener *listener);
    GList link;
};

struct run_monitor *run_monitor_create(void);
struct run_monitor *run_monitor_share(struct run_monitor *monitor);
void run_monitor_release(struct run_monitor *monitor);

/* A stop, an exit or a loss also becomes an event. */
void run_monitor_publish(struct run_monitor *monitor, const struct run_status *status);

/* The target has been let go. Ends every wait. */
void run_monitor_close(struct run_monitor *monitor);

/* Counts the times that the target has ceased to run. Gives a `mark` for a wait that begins now. */
uint64_t run_monitor_mark(struct run_monitor *monitor);

/* Waits for the target not to be running, or for the deadline. A halt since the mark counts, even
 * if the target runs again by now. Fails if the target is lost or let go. */
bool run_monitor_wait(struct run_monitor *monitor, uint64_t mark, int64_t deadline,
                      struct run_status *status, struct error *error);

/* Whether run_monitor_wait, and run_monitor_next_event, would return at once. */
bool run_monitor_has_halted(struct run_monitor *monitor, uint64_t mark);
bool run_monitor_has_event(struct run_monitor *monitor);

void run_monitor_listen(struct run_monitor *monitor, struct run_listener *listener);
void run_monitor_unlisten(struct run_monitor *monitor, struct run_listener *listener);

/* Waits for an event, and takes it. False once there can be no more. */
bool run_monitor_next_event(struct run_monitor *monitor, struct run_status *status);
