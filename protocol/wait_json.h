/* What threads wait for, and their deadlocks, as JSON. Each appends a member, or nothing. */
#pragma once

#include "protocol/json.h"
#include "targets/target.h"

/* `wait` may be NULL. */
void json_member_wait(GString *out, const struct thread_wait *wait);

void json_member_deadlocks(GString *out, const GArray *threads);
