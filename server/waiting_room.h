/* Keeps the jobs that wait for a target to stop, without a thread for each. Those could use up all
 * that the system allows, and leave none for the request that ends a pause. */
#pragma once

#include "server/job.h"
#include "server/workers.h"

struct waiting_room;

struct waiting_room *waiting_room_create(uv_loop_t *loop);

/* It must be empty. The loop must run once more. */
void waiting_room_destroy(struct waiting_room *room);

/* From the loop's thread, for a job that job_is_waiting. Once the job would not block, it is run on
 * that thread, and `finish` is called. */
void waiting_room_enter(struct waiting_room *room, struct job *job, work_function *finish,
                        void *context);
