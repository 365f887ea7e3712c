/* Gathers a profile of a live process. For sample.c. */
#pragma once

#include "cli/profile.h"
#include "server/subject.h"
#include "targets/process/perf/sampler.h"

struct sampling {
    struct subject subject;
    int rate;
    int64_t duration_us; /* 0 for no limit. */
    enum symbol_level symbols;
    bool is_running_only;
    bool stops;
    struct sampler *sampler; /* With neither, running threads are counted but have no stacks. */

    struct profile profile;
    int64_t elapsed_us;
};

/* Goes on until the time is up, a signal asks stackd to stop, or the process can no longer be read.
 * It fails in the last case, and keeps what it has. Progress goes to stderr, if that is a terminal.
 */
bool sampling_run(struct sampling *sampling, struct error *error);
