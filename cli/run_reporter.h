/* Takes and prints the stacks for `stackd run`. It has a thread of its own, since any read of a
 * process or write to stderr can block, and the command must be ended all the same. */
#pragma once

#include "targets/process/trace/catcher.h"

struct reporter;

/* `path` is that of the JSON report, or NULL. The file is emptied now. This starts no thread. */
struct reporter *reporter_create(const char *path, struct error *error);

/* Starts the thread. It sends SIGCHLD to the caller's thread whenever it has caught up. */
void reporter_start(struct reporter *reporter, struct catcher *catcher);

/* Thread-safe. The crash's signal is delivered once it has been reported. */
void reporter_add_crash(struct reporter *reporter, const struct crash *crash);

/* Reports all of our descendants, under a heading. */
void reporter_add_tree(struct reporter *reporter, const char *heading);

/* False once it has caught up, or has been stuck on one process for too long. */
bool reporter_is_busy(struct reporter *reporter);

/* Writes the report, with what there is so far. Call it once. */
bool reporter_save(struct reporter *reporter, struct error *error);

/* Ends the thread. False if it is stuck; then neither it nor the catcher may be destroyed. */
bool reporter_finish(struct reporter *reporter);

void reporter_destroy(struct reporter *reporter);
