/* A tracer thread that stays: it handles its tracees' events as they come, and runs other threads'
 * jobs between them. */
#pragma once

#include "targets/process/trace/tracer.h"

#include <pthread.h>

struct resident {
    /* The caller sets these two, and zeroes the rest. */
    struct tracer_host host;
    void (*handle)(struct resident *resident, const siginfo_t *event); /* It is not collected. */

    pthread_t thread;
    GRecMutex turn; /* Held during a job or an event. Others take it to read what those change. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    GQueue jobs;
    bool is_waiting;
    bool is_over;
};

/* False if no thread could be made. */
bool resident_start(struct resident *resident);

/* Ends the thread, on which the kernel lets go of every tracee. */
void resident_end(struct resident *resident);

/* Has the thread run `job`, and waits for it. Thread-safe. */
void resident_run(struct resident *resident, void *(*job)(void *), void *context);
