/* Runs work away from the event loop. Any read of a target or its files can block, so work never
 * waits for a thread that other work is using, unless the system gives no more. The caller limits
 * how much is under way, and with that the threads. */
#pragma once

#include <uv.h>

struct workers;

typedef void work_function(void *context, void *job);

struct workers *workers_create(uv_loop_t *loop);

/* No job may be under way. The loop must run once more. */
void workers_destroy(struct workers *workers);

/* From the loop's thread, on which `finish` is called after `run`. */
void workers_start(struct workers *workers, work_function *run, work_function *finish,
                   void *context, void *job);
