/* A launched program. It leads a session of its own, and is ended with its process group unless it
 * is spared, even if the adapter is killed. */
#pragma once

#include "protocol/parameters.h"
#include "server/dap/outlet.h"

#include <sys/resource.h>

extern const struct parameter program_parameters[];

struct child {
    int pid;
    struct outlet outlets[2];
    int gate;  /* A socket: a byte lets the exec begin, and a failure's errno comes back. */
    int leash; /* A pipe to the keeper. */
    char *program;
};

/* The child waits, short of its exec. `arguments` have passed the check against
 * `program_parameters`, and `open_files` is the limit that the program is to have. */
struct child *child_create(const cJSON *arguments, const struct rlimit *open_files,
                           struct error *error);

/* Returns once the exec is done. */
bool child_start(struct child *child, struct error *error);

void child_kill(const struct child *child);

/* Whatever still runs is left running, and its further output is thrown away. */
void child_destroy(struct child *child);
