/* A live process on this machine. Attaching does nothing to it: blocked threads are read without
 * being woken, and the others are stopped just long enough to copy their stacks. */
#pragma once

#include "targets/target.h"

/* A thread's id stands for its process. */
struct target *process_target_create(int pid, const struct target_options *options,
                                     struct error *error);

/* For a server, before it starts any thread: lets targets keep /proc files open between requests,
 * and raises the limit on open files to suit. */
void process_targets_keep_files_open(void);
