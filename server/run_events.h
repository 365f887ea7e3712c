/* What clients hear of a target's stops and its exit: the `wait` method, and notifications. */
#pragma once

#include "protocol/json.h"
#include "targets/run_monitor.h"

/* Blocks until there is an event, and appends its notification. Appends nothing once the target has
 * been let go. */
void append_next_event(GString *out, struct run_monitor *monitor, int handle);

/* When a `wait` that begins now is to give up. */
int64_t wait_deadline(const cJSON *parameters);
