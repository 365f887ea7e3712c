#include "targets/run_monitor.h"

#include "support/scoped.h"
#include "support/thread.h"

#include <stdatomic.h>

enum {
    MAX_EVENTS = 64 /* Past this the oldest goes, since nobody may be listening. */
};

struct run_monitor {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_uint share_count;
    struct run_status halt; /* The latest status that was not "running". */
    uint64_t halt_count;
    bool is_running;
    bool is_closed;
    GQueue events;
    GQueue listeners;
};

struct run_monitor *run_monitor_create(void) {
    struct run_monitor *monitor = g_new(struct run_monitor, 1);
    *monitor = (struct run_monitor){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                    .share_count = 1, .halt.state = THREAD_PAUSED};
    return monitor;
}

struct run_monitor *run_monitor_share(struct run_monitor *monitor) {
    monitor->share_count++;
    return monitor;
}

void run_monitor_release(struct run_monitor *monitor) {
    if (--monitor->share_count > 0)
        return;
    g_queue_clear_full(&monitor->events, g_free);
    g_free(monitor);
}

static void announce(struct run_monitor *monitor) {
    pthread_cond_broadcast(&monitor->changed);
    for (GList *item = monitor->listeners.head; item; item = item->next)
        ((struct run_listener *)item->data)->notify(item->data);
}

void run_monitor_publish(struct run_monitor *monitor, const struct run_status *status) {
    SCOPED_LOCK(&monitor->lock);
    monitor->is_running = status->state == THREAD_RUNNING && !status->is_lost;
    if (monitor->is_running)
        return;
    monitor->halt = *status;
    monitor->halt_count++;
    if (status->is_lost || status->state != THREAD_PAUSED)
        g_queue_push_tail(&monitor->events, g_memdup2(status, sizeof *status));
    if (monitor->events.length > MAX_EVENTS)
        g_free(g_queue_pop_head(&monitor->events));
    announce(monitor);
}

void run_monitor_close(struct run_monitor *monitor) {
    SCOPED_LOCK(&monitor->lock);
    monitor->is_closed = true;
    announce(monitor);
}

uint64_t run_monitor_mark(struct run_monitor *monitor) {
    SCOPED_LOCK(&monitor->lock);
    return monitor->halt_count - !monitor->is_running;
}

bool run_monitor_wait(struct run_monitor *monitor, uint64_t mark, int64_t deadline,
                      struct run_status *status, struct error *error) {
    SCOPED_LOCK(&monitor->lock);
    bool has_time = deadline > g_get_monotonic_time();
    while (monitor->halt_count == mark && !monitor->is_closed && has_time)
        has_time = thread_wait_until(&monitor->changed, &monitor->lock, deadline);
    if (monitor->halt_count == mark) {
        *status = (struct run_status){.state = THREAD_RUNNING};
        return !monitor->is_closed ||
               FAIL(error, ERROR_UNKNOWN_TARGET, "the target was detached during the wait");
    }
    *status = monitor->halt;
    *error = status->error;
    return !status->is_lost;
}

bool run_monitor_has_halted(struct run_monitor *monitor, uint64_t mark) {
    SCOPED_LOCK(&monitor->lock);
    return monitor->halt_count != mark || monitor->is_closed;
}

bool run_monitor_has_event(struct run_monitor *monitor) {
    SCOPED_LOCK(&monitor->lock);
    return monitor->events.length > 0 || monitor->is_closed;
}

void run_monitor_listen(struct run_monitor *monitor, struct run_listener *listener) {
    SCOPED_LOCK(&monitor->lock);
    listener->link = (GList){listener};
    g_queue_push_tail_link(&monitor->listeners, &listener->link);
}

void run_monitor_unlisten(struct run_monitor *monitor, struct run_listener *listener) {
    SCOPED_LOCK(&monitor->lock);
    g_queue_unlink(&monitor->listeners, &listener->link);
}

bool run_monitor_next_event(struct run_monitor *monitor, struct run_status *status) {
    SCOPED_LOCK(&monitor->lock);
    while (monitor->events.length == 0 && !monitor->is_closed)
        pthread_cond_wait(&monitor->changed, &monitor->lock);
    g_autofree struct run_status *event = g_queue_pop_head(&monitor->events);
    if (event)
        *status = *event;
    return event != NULL;
}
