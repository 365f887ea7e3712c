/* What a catcher's thread does: it passes events on, and stops threads. For catcher.c. */
#pragma once

#include "targets/process/trace/catcher.h"
#include "targets/process/trace/parking.h"
#include "targets/process/trace/resident.h"

struct catcher {
    struct resident resident;
    struct catcher_options options;
    int pid;
    int tid;        /* Of its own thread. */
    bool is_let_go; /* The process that it began with. */
    struct parking parking;
    GHashTable *exemptions;
};

/* Fills in the functions of `resident`. */
void catcher_events_init(struct catcher *catcher);

/* Seizes a thread without stopping it. False with errno set. */
bool catcher_seize(const struct catcher *catcher, int tid);

/* Stops the threads of a process that has a hold, and waits for those that can. */
void catcher_settle(struct catcher *catcher, int pid);

/* Announces the crashes that came while the thread was waiting for something else. */
void catcher_announce(struct catcher *catcher);
