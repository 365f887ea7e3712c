/* The right to stop one process, shared by every target in this server that names it. A thread can
 * have only one tracer, so those targets take turns, and share one pause. */
#pragma once

#include "targets/process/tracer.h"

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
bool control_is_paused(const struct control *control);

/* A thread that the pause has stopped, or NULL. Read only its `arch` and `registers`. */
const struct tracee *control_paused_thread(const struct control *control, int tid);
