/* A reserve of file descriptors. With none, a request would take a file that it cannot open for one
 * that is not there, and a refusal could not even be sent. */
#pragma once

#include "support/error.h"

/* How many the process may have open. */
int descriptors_limit(void);

/* Fails if no more than the reserve is left of `limit`. Mostly it takes one system call. */
bool descriptors_check(int limit, struct error *error);
