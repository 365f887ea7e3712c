#include "targets/process/trace/resident.h"

#include "support/scoped.h"
#include "support/thread.h"

#include <errno.h>

enum {
    WAKE_EVERY_US = 1000
};

struct resident_job {
    void *(*body)(void *);
    void *context;
    bool is_done;
};

/* These two are entered and left with the lock held. */

static void run_job(struct resident *resident, struct resident_job *job) {
    pthread_mutex_unlock(&resident->lock);
    g_rec_mutex_lock(&resident->turn);
    job->body(job->context);
    g_rec_mutex_unlock(&resident->turn);
    pthread_mutex_lock(&resident->lock);
    job->is_done = true;
    pthread_cond_broadcast(&resident->changed);
}

/* False if there are no tracees. */
static bool await_event(struct resident *resident) {
    resident->is_waiting = true;
    pthread_mutex_unlock(&resident->lock);
    siginfo_t event;
    bool has_event = tracer_peek(&event, true);
    bool has_tracees = has_event || errno != ECHILD;
    if (has_event) {
        g_rec_mutex_lock(&resident->turn);
        resident->handle(resident, &event);
        g_rec_mutex_unlock(&resident->turn);
    }
    pthread_mutex_lock(&resident->lock);
    resident->is_waiting = false;
    return has_tracees;
}

static void *serve(void *argument) {
    struct resident *resident = argument;
    tracer_become_host(&resident->host);
    SCOPED_LOCK(&resident->lock);
    while (!resident->is_over) {
        if (resident->jobs.head)
            run_job(resident, g_queue_pop_head(&resident->jobs));
        else if (!await_event(resident) && !resident->jobs.head)
            pthread_cond_wait(&resident->changed, &resident->lock);
    }
    return NULL;
}

bool resident_start(struct resident *resident) {
    g_rec_mutex_init(&resident->turn);
    pthread_mutex_init(&resident->lock, NULL);
    pthread_cond_init(&resident->changed, NULL);
    if (pthread_create(&resident->thread, NULL, serve, resident) == 0)
        return true;
    g_rec_mutex_clear(&resident->turn);
    return false;
}

void resident_run(struct resident *resident, void *(*job)(void *), void *context) {
    struct resident_job queued = {job, context};
    SCOPED_LOCK(&resident->lock);
    g_queue_push_tail(&resident->jobs, &queued);
    pthread_cond_broadcast(&resident->changed);
    while (!queued.is_done) {
        /* A signal that comes just before the wait begins is of no use, so it is repeated. */
        if (resident->is_waiting) {
            tracer_wake(resident->thread);
            thread_wait_until(&resident->changed, &resident->lock,
                              g_get_monotonic_time() + WAKE_EVERY_US);
        } else {
            pthread_cond_wait(&resident->changed, &resident->lock);
        }
    }
}

static void *mark_over(void *resident) {
    ((struct resident *)resident)->is_over = true;
    return NULL;
}

void resident_end(struct resident *resident) {
    resident_run(resident, mark_over, resident);
    pthread_join(resident->thread, NULL);
    g_rec_mutex_clear(&resident->turn);
}
