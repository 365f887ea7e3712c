/* Finds what the system calls that threads are blocked in wait for. Locks are read afresh, since
 * one can change hands while those who wait for it sleep on. */
#pragma once

#include "targets/process/capture/capture.h"

/* Fills in the `wait` of each captured thread that has one. The caller holds the control's lock. */
void waits_describe(struct process *process, GArray *threads);
