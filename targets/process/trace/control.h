/* The right to stop one process, shared by every target in this server that names it. A thread can
 * have only one tracer, so those targets take turns, and share one pause. */
#pragma once

#include "targets/process/trace/catcher.h"
#include "targets/process/trace/watch.h"

#include <pthread.h>

struct control;

/* Thread-safe. The start time tells a process from an earlier one with its pid. */
struct control *control_acquire(int pid, uint64_t start_ticks);
void control_release(struct control *control);

/* Hold this lock to stop any thread, and for the functions below. */
pthread_mutex_t *control_lock(struct control *control);

/* Pauses are counted: the process runs again when each has been matched by a resume. `process` is
 * its /proc directory. A thread in uninterruptible sleep stops later, as it wakes. */
bool control_pause(struct control *control, int process, struct error *error);
void control_resume(struct control *control);

/* True too while it is held at a fatal signal. */
bool control_is_paused(const struct control *control);

/* A thread that a pause or a crash has stopped, or NULL. Read only its `arch` and `registers`, and
 * only until the next call. */
const struct tracee *control_paused_thread(struct control *control, int tid);

/* Like `tracer_run`, on the thread that traces the process already if there is one. */
bool control_run(struct control *control, void *(*job)(void *), void *context);

/* What to tell a client of a thread that /proc shows in `state`. */
enum thread_state control_shown_state(const struct control *control, int tid,
                                      enum thread_state state);

/* Has `monitor` told of the process's halts, through the watch that it returns. */
struct watch *control_watch(struct control *control, int process, struct run_monitor *monitor,
                            struct error *error);
void control_unwatch(struct control *control, struct run_monitor *monitor);

/* Stops the process at a fatal signal. Counted like pauses, and only while it is watched. */
bool control_catch(struct control *control, int process, struct error *error);
void control_uncatch(struct control *control);

/* False too if the process has had to be let go. */
bool control_is_catching(const struct control *control);

/* False unless the process is held at a fatal signal. */
bool control_crash(const struct control *control, struct crash *crash);

/* Lets that signal through, once no pause is left. */
void control_deliver(struct control *control);

/* Names a catcher of a whole tree, through which its processes must be stopped. Call it before any
 * target is made. */
void control_use_tree_catcher(struct catcher *catcher);
