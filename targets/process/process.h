/* A live process on this machine. Attaching does nothing to it: blocked threads are read without
 * being woken, and the others are stopped just long enough to copy their stacks. */
#pragma once

#include "targets/target.h"

/* A thread's id stands for its process. */
struct target *process_target_create(int pid, const struct target_options *options,
                                     struct error *error);

bool target_is_process(const struct target *target);

/* Gives the target a monitor, for its pauses and its exit. With `catches`, it is also traced, and
 * stopped at a fatal signal. */
bool process_target_watch(struct target *target, bool catches, struct error *error);

/* False too for a program that cannot run while it is traced. */
bool process_target_is_caught(struct target *target);

/* For a server, before it starts any thread: lets targets keep /proc files open between requests,
 * and raises the limit on open files to suit. */
void process_targets_keep_files_open(void);
