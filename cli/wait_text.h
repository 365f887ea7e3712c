/* What threads wait for, and their deadlocks, as lines of text. For stack_text.c. */
#pragma once

#include "cli/page.h"
#include "protocol/json.h"

/* `threads` share a stack. Those that also wait for the same thing share a line. */
void page_print_waits(struct page *page, const cJSON *threads);

/* `deadlocks` may be NULL. `threads` leads from each tid to its thread. */
void page_print_deadlocks(struct page *page, const cJSON *deadlocks, GHashTable *threads);
