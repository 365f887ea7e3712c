#include "server/waiting_room.h"

#include "support/scoped.h"

struct waiting_room {
    uv_async_t wake;
    pthread_mutex_t lock;
    GQueue nudged;
};

struct waiter {
    struct run_listener listener;
    struct waiting_room *room;
    struct job *job;
    work_function *finish;
    void *context;
    uv_timer_t timer;
    GList link; /* In `room->nudged`, while it has data. */
};

static void nudge(struct run_listener *listener) {
    struct waiter *waiter = (struct waiter *)listener;
    SCOPED_LOCK(&waiter->room->lock);
    if (waiter->link.data)
        return;
    waiter->link.data = waiter;
    g_queue_push_tail_link(&waiter->room->nudged, &waiter->link);
    uv_async_send(&waiter->room->wake);
}

static void forget_nudge(struct waiter *waiter) {
    SCOPED_LOCK(&waiter->room->lock);
    if (g_steal_pointer(&waiter->link.data))
        g_queue_unlink(&waiter->room->nudged, &waiter->link);
}

static struct waiter *first_nudged(struct waiting_room *room) {
    SCOPED_LOCK(&room->lock);
    return g_queue_peek_head(&room->nudged);
}

static void free_owner(uv_handle_t *handle) {
    g_free(handle->data);
}

static void on_time_up(uv_timer_t *timer) {
    nudge(timer->data);
}

static void look_at(struct waiter *waiter) {
    struct job *job = waiter->job;
    forget_nudge(waiter);
    int64_t left_us = job->wake_time - g_get_monotonic_time();
    if (left_us > 0 && !job_has_news(job)) {
        uv_update_time(waiter->timer.loop);
        uv_timer_start(&waiter->timer, on_time_up, left_us / 1000 + 1, 0);
        return;
    }
    run_monitor_unlisten(job->monitor, &waiter->listener);
    forget_nudge(waiter);
    uv_close((uv_handle_t *)&waiter->timer, free_owner);
    job_run(job);
    waiter->finish(waiter->context, job);
}

static void on_wake(uv_async_t *wake) {
    for (struct waiter *waiter; (waiter = first_nudged(wake->data));)
        look_at(waiter);
}

struct waiting_room *waiting_room_create(uv_loop_t *loop) {
    struct waiting_room *room = g_new(struct waiting_room, 1);
    *room = (struct waiting_room){.wake.data = room, .lock = PTHREAD_MUTEX_INITIALIZER};
    uv_async_init(loop, &room->wake, on_wake);
    return room;
}

void waiting_room_destroy(struct waiting_room *room) {
    uv_close((uv_handle_t *)&room->wake, free_owner);
}

void waiting_room_enter(struct waiting_room *room, struct job *job, work_function *finish,
                        void *context) {
    struct waiter *waiter = g_new(struct waiter, 1);
    *waiter = (struct waiter){{nudge}, room, job, finish, context, .timer.data = waiter};
    uv_timer_init(room->wake.loop, &waiter->timer);
    run_monitor_listen(job->monitor, &waiter->listener);
    nudge(&waiter->listener);
}
