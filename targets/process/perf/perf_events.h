/* Has the kernel copy the registers and the stack of each thread, at intervals of its time on a
 * processor. Nothing is stopped or signalled, and threads that start later are covered too. */
#pragma once

#include "targets/process/perf/perf_ring.h"
#include "targets/process/process_private.h"

struct perf_events;

/* The events do not refer to `process` afterwards. Fails if the kernel or the user may not. */
struct perf_events *perf_events_create(const struct process *process, int rate,
                                       struct error *error);
void perf_events_destroy(struct perf_events *events);

/* The samples since the last call, as an array that frees them. Adds to `lost_count`. */
GPtrArray *perf_events_take(struct perf_events *events, uint64_t *lost_count);

/* True if the user may not sample a thread while it is in the kernel. */
bool perf_events_omit_kernel(const struct perf_events *events);
