/* The threads that a catcher keeps stopped, and why. Those that run need no record. All of this is
 * for the tracer's thread, except for look-ups. */
#pragma once

#include "targets/process/trace/fatal_signal.h"
#include "targets/process/trace/tracer.h"

/* Keeps each thread of a process stopped, from when it next stops. */
struct hold {
    int pid;
    bool is_paused;
    struct crash crash; /* Its tid is 0 if there is none. */
    bool is_announced;
    bool is_delivered; /* The signal goes through when the pause ends. */
    bool lets_go;      /* The process is to be detached then. */
};

struct parking {
    GHashTable *parked;    /* From a tid to a tracee of the table's own. */
    GHashTable *wanted;    /* From a tid to the tracee of a job that has asked for it. */
    GHashTable *listening; /* Tids that a signal has stopped, and that SIGCONT will wake. */
    GSList *holds;
};

void parking_init(struct parking *parking);
void parking_deinit(struct parking *parking);

bool thread_is_of_process(int tid, int pid);

/* The hold on this thread's process, or NULL. A pid will do as a tid. */
struct hold *parking_find_hold(const struct parking *parking, int tid);

/* Finds or makes one. */
struct hold *parking_hold(struct parking *parking, int pid);

/* Lets the process go on, unless a pause or a crash still holds it. That may free the hold. */
void parking_review(struct parking *parking, struct hold *hold);

bool parking_wants(const struct parking *parking, int tid);
const struct tracee *parking_find(const struct parking *parking, int tid);

/* For a thread whose stop has been collected: parks it if it is wanted, or lets it go on. */
void parking_admit(struct parking *parking, int tid, bool is_group_stopped);

/* A job no longer needs the thread. */
void parking_release(struct parking *parking, int tid);

/* The thread has died, or an exec has given its id to another. */
void parking_forget(struct parking *parking, int tid);
