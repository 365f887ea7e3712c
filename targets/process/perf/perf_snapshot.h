/* Has the kernel copy the registers and the stack of one running thread, once, without a stop.
 *
 * This takes under 0.1 ms, but when no one on the machine has had a perf event for a second, the
 * kernel first spends 10 ms or so on turning them on. */
#pragma once

#include "targets/process/perf/perf_ring.h"

struct perf_snapshot;

/* NULL if the kernel or the user may not, or if few descriptors are left. */
struct perf_snapshot *perf_snapshot_create(const struct arch *arch, int pid, int tid);
void perf_snapshot_destroy(struct perf_snapshot *snapshot);

/* From g_malloc. NULL until the thread has run for a moment. */
struct perf_sample *perf_snapshot_take(struct perf_snapshot *snapshot);

/* True if the thread has run for so long that a sample should have come. It is then in the kernel,
 * where this user may not sample it. */
bool perf_snapshot_is_overdue(const struct perf_snapshot *snapshot);
