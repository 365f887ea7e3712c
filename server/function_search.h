/* `wait` with a `function`. It takes turns: a look at the stacks, in the target's lane, and then a
 * rest outside it, so that other requests get by. One thread at a time may use a search. */
#pragma once

#include "server/subject.h"
#include "targets/run_monitor.h"

struct function_search;

/* `function` must outlive the search. */
struct function_search *function_search_create(const char *function, int64_t deadline);
void function_search_destroy(struct function_search *search);

/* True if the search is over: it has found the function, or failed, or had its last look. */
bool function_search_look(struct function_search *search, const struct subject *subject);

/* When the rest after this look is to end. */
int64_t function_search_plan_rest(struct function_search *search);

/* Returns early if the target ceases to run, and the next look is then the last. */
void function_search_rest(struct function_search *search, struct run_monitor *monitor,
                          uint64_t mark, int64_t until);

/* Appends the result if the function was found, and otherwise nothing. False if a look failed. */
bool function_search_report(const struct function_search *search, GString *out,
                            struct error *error);
