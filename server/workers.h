/* Runs jobs away from the event loop. Any read of a target or its files can block, so a job never
 * waits for a thread that another job is using, unless the system gives no more. */
#pragma once

#include <uv.h>

struct workers;

typedef void work_function(void *context, void *job);

struct workers *workers_create(uv_loop_t *loop, int max_threads, void (*run)(void *job));

/* No job may be under way. The loop must run once more. */
void workers_destroy(struct workers *workers);

/* From the loop's thread, on which `finish` is called after `run`. */
void workers_start(struct workers *workers, void *job, work_function *finish, void *context);
