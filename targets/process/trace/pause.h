/* Keeps every thread of a process stopped, from a tracer thread of its own. */
#pragma once

#include "support/error.h"
#include "targets/process/trace/tracer.h"

struct pause;

/* Returns once the threads have stopped. One in uninterruptible sleep stops later, as it wakes.
 * `process` is the /proc directory. */
struct pause *pause_create(int pid, int process, struct error *error);

/* Lets the process go on. */
void pause_destroy(struct pause *pause);

/* NULL unless the pause has stopped the thread. Thread-safe. */
const struct tracee *pause_held_thread(struct pause *pause, int tid);
