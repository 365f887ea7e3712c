/* What a method is asked about: a target, with the caches that serve one client's view of it. One
 * thread at a time may use a subject. Zero-initialize. */
#pragma once

#include "protocol/labels.h"
#include "protocol/parameters.h"
#include "server/service.h"
#include "targets/target.h"

struct subject {
    struct target *target; /* NULL while it is not open. */
    struct labels *labels;
};

/* The parameters that say where a target's files are. */
extern const struct parameter search_parameters[];

/* Opens the `pid` or `path` in `parameters`, which have passed the check. */
bool subject_open(struct subject *subject, struct service *service, const cJSON *parameters,
                  struct error *error);

/* Does nothing unless it is open. */
void subject_close(struct subject *subject);

/* Equal for parameters that would open the same subject. Free it with g_free. */
char *subject_key(const cJSON *parameters);
