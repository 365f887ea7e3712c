/* Traces a process, or a whole tree, while it runs, and holds any that is about to die of a crash.
 * All other signals go through, and job control works as ever. If stackd dies, every process goes
 * on as if it had never been traced: one that was held at a signal dies of it.
 *
 * A thread can have only one tracer, so stops and pauses of these processes go through the catcher
 * too. If it is stackd's own child, a wait for it on any other thread could take a stop that is the
 * catcher's: peek with WNOWAIT, and collect only a death. Thread-safe. */
#pragma once

#include "support/error.h"
#include "targets/process/trace/exemption.h"
#include "targets/process/trace/fatal_signal.h"
#include "targets/process/trace/tracer.h"

struct catcher;

/* The functions are called on the catcher's thread, and must not wait for the catcher. */
struct catcher_options {
    bool follows_children;
    /* By now the process's other threads have stopped too. */
    void (*on_crash)(void *context, const struct crash *crash);
    /* For each thread. A leader's is the last of its process, and comes before its parent hears. */
    void (*on_death)(void *context, int tid, int wait_status);
    void *context;
    /* Optional. The process has just made the exec for which it is let go. */
    void (*on_let_go)(void *context, int pid, enum exemption exemption);
};

/* Stops no thread. `process` is its /proc directory. */
struct catcher *catcher_create(int pid, int process, const struct catcher_options *options,
                               struct error *error);

/* Lets every process go. */
void catcher_destroy(struct catcher *catcher);

/* False for a process that has been let go; see exemption.h. */
bool catcher_traces(struct catcher *catcher, int pid);

/* Like `tracer_run`, for threads that the catcher traces. */
void catcher_run(struct catcher *catcher, void *(*job)(void *), void *context);

/* Not counted. False if the catcher does not trace the process. */
bool catcher_pause(struct catcher *catcher, int pid);
void catcher_resume(struct catcher *catcher, int pid);

/* False unless the process is held at a signal that has yet to be delivered. */
bool catcher_crash(struct catcher *catcher, int pid, struct crash *crash);

/* Lets that signal through, once the process is not paused. */
void catcher_deliver(struct catcher *catcher, int pid);

/* Copies a thread that a pause or a crash has stopped. */
bool catcher_held_thread(struct catcher *catcher, int tid, struct tracee *copy);

/* True if a signal such as SIGSTOP has stopped the thread, which /proc then shows as traced. */
bool catcher_is_group_stopped(struct catcher *catcher, int tid);
