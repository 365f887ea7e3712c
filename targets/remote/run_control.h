/* Stops and resumes a remote process, and listens to its stub while it runs.
 *
 * Every use of the stub lies within a *hold*, which keeps the listener out and the process still.
 * When the last hold ends, the process goes on if it is meant to be running. */
#pragma once

#include "targets/remote/page_cache.h"
#include "targets/run_monitor.h"

struct run_control {
    struct stub *stub;
    struct page_cache *memory; /* Emptied when the last hold ends. */
    struct run_monitor *monitor;
    struct run_status status; /* As clients see it, whatever the holds. */
    uint64_t run_count;       /* It changes whenever the process has run. */
    bool has_execed;          /* For the holder to clear. */

    /* The control's own. */
    GRecMutex lock;
    unsigned hold_count;
    bool has_news;
    bool is_running;
    bool is_attached;
    bool is_extended; /* We have had the stub attach. */
    bool has_hung_up;
    GArray *signals; /* Stop replies whose signals the program has yet to get. */
    GThread *listener;
};

void run_control_init(struct run_control *control, struct stub *stub, struct page_cache *memory);

/* Detaches, if that has not been done. */
void run_control_deinit(struct run_control *control);

/* Queues the requests that find the stub's process, or that attach to `pid` if it is not 0. After
 * the flush, `run_control_confirm` says whether there is one. */
void run_control_ask_for_process(struct run_control *control, int pid);
bool run_control_confirm(struct run_control *control, int pid, struct error *error);

/* Starts the listener, which a process needs before it may run. */
bool run_control_listen(struct run_control *control, struct error *error);

/* Holds nest. Each must be released, even one that fails. The release fails if the process or the
 * connection has gone meanwhile. */
bool run_control_hold(struct run_control *control, struct error *error);
bool run_control_release(struct run_control *control, struct error *error);

/* These take no hold from the caller. */
bool run_control_check(struct run_control *control, enum thread_state *state, struct error *error);
bool run_control_pause(struct run_control *control, struct error *error);
void run_control_resume(struct run_control *control);
void run_control_detach(struct run_control *control);
