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
#define SEARCH_PARAMETERS_BUT_EXECUTABLE (search_parameters + 1)

/* Those that say how to reach a remote. */
extern const struct parameter remote_parameters[];

extern const struct parameter core_parameter[];

/* Opens the `remote`, `core`, `pid`, `path` or `arch` in `parameters`, which have passed the check.
 * `is_unwanted` must outlive the subject. */
bool subject_open(struct subject *subject, struct service *service, const cJSON *parameters,
                  bool is_one_off, const atomic_bool *is_unwanted, struct error *error);

/* The first of `parameters` that only the opening of a subject can use, or NULL. */
const char *subject_opening_parameter(const cJSON *parameters);

/* Does nothing unless it is open. */
void subject_close(struct subject *subject);

/* Equal for parameters that would open the same subject. Free it with g_free. */
char *subject_key(const cJSON *parameters);
