/* What run_control.c shares with run_attach.c and run_detach.c. */
#pragma once

#include "targets/remote/run_control.h"
#include "targets/remote/stop_reply.h"

static inline GRecMutexLocker *run_control_lock(struct run_control *control) {
    return g_rec_mutex_locker_new(&control->lock);
}

#define LOCKED(control)                                                                            \
    __attribute__((unused)) g_autoptr(GRecMutexLocker) locker = run_control_lock(control)

/* `stop` is what `text` says. `may_be_ours` if we asked for a stop, so that the signal may be the
 * stub's way to say so. */
void run_control_note_stop(struct run_control *control, const char *text, struct stop_reply stop,
                           bool may_be_ours);

/* Stops the process, if the stub can. */
void run_control_halt(struct run_control *control);

/* Lets the process run, with the signals that it stopped for. */
void run_control_go(struct run_control *control);

/* Detaches if it can, and ends the connection. It may be repeated. */
void run_control_hang_up(struct run_control *control);
