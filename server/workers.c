#include "server/workers.h"

#include "support/scoped.h"
#include "support/thread.h"

enum {
    RETRY_MS = 20,
    MAX_IDLE_US = 500000,
    KEPT_COUNT = 2, /* The system may have no thread to give when one is needed. */
};

struct work {
    work_function *run;
    work_function *finish;
    void *context;
    void *job;
    GList link;
};

struct workers {
    uv_async_t wake;
    uv_timer_t retry;
    pthread_mutex_t lock;
    pthread_cond_t thread_ended;
    size_t thread_count;
    size_t starting_count; /* Of those, the ones that have yet to look for work. */
    /* The latest to finish is first, and gets the next work. If they took turns, as in GLib's pool,
     * a trickle of requests would keep all the threads of the largest burst alive. */
    GQueue idle;
    GQueue queued; /* Empty while a thread is idle. */
    GQueue finished;
    bool is_closing;
};

struct worker {
    GList link; /* In `idle`, until it is given work. */
    pthread_cond_t called;
    struct work *work;
};

static struct work *pop_work(GQueue *queue) {
    GList *link = g_queue_pop_head_link(queue);
    return link ? link->data : NULL;
}

/* These two are called with the lock held. */
static void seek_work(struct workers *workers, struct worker *worker) {
    worker->work = pop_work(&workers->queued);
    if (!worker->work)
        g_queue_push_head_link(&workers->idle, &worker->link);
}

/* False if the thread is to end. */
static bool await_work(struct workers *workers, struct worker *worker) {
    int64_t deadline = g_get_monotonic_time() + MAX_IDLE_US;
    bool has_time = true;
    while (!worker->work && !workers->is_closing && has_time)
        has_time = thread_wait_until(&worker->called, &workers->lock, deadline);
    while (!worker->work && !workers->is_closing && workers->idle.length <= KEPT_COUNT)
        pthread_cond_wait(&worker->called, &workers->lock);
    if (!worker->work)
        g_queue_unlink(&workers->idle, &worker->link);
    return worker->work;
}

static void *serve(void *argument) {
    struct workers *workers = argument;
    struct worker worker = {{&worker}, PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&workers->lock);
    workers->starting_count--;
    seek_work(workers, &worker);
    while (await_work(workers, &worker)) {
        struct work *work = worker.work;
        pthread_mutex_unlock(&workers->lock);
        work->run(work->context, work->job);
        pthread_mutex_lock(&workers->lock);
        g_queue_push_tail_link(&workers->finished, &work->link);
        /* Before the loop is told, so that one request after another needs only one thread. */
        seek_work(workers, &worker);
        pthread_mutex_unlock(&workers->lock);
        uv_async_send(&workers->wake);
        pthread_mutex_lock(&workers->lock);
    }
    workers->thread_count--;
    pthread_cond_signal(&workers->thread_ended);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static struct work *next_finished(struct workers *workers) {
    SCOPED_LOCK(&workers->lock);
    return pop_work(&workers->finished);
}

static void on_wake(uv_async_t *wake) {
    for (struct work *work; (work = next_finished(wake->data));) {
        work->finish(work->context, work->job);
        g_free(work);
    }
}

struct workers *workers_create(uv_loop_t *loop) {
    struct workers *workers = g_new(struct workers, 1);
    *workers = (struct workers){.wake.data = workers,
                                .retry.data = workers,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .thread_ended = PTHREAD_COND_INITIALIZER};
    uv_async_init(loop, &workers->wake, on_wake);
    uv_timer_init(loop, &workers->retry);
    return workers;
}

static void on_closed(uv_handle_t *retry) {
    g_free(retry->data);
}

static void close_retry(uv_handle_t *wake) {
    uv_close((uv_handle_t *)&((struct workers *)wake->data)->retry, on_closed);
}

void workers_destroy(struct workers *workers) {
    SCOPED_LOCK(&workers->lock);
    workers->is_closing = true;
    for (GList *item = workers->idle.head; item; item = item->next)
        pthread_cond_signal(&((struct worker *)item->data)->called);
    while (workers->thread_count > 0)
        pthread_cond_wait(&workers->thread_ended, &workers->lock);
    uv_timer_stop(&workers->retry);
    uv_close((uv_handle_t *)&workers->wake, close_retry);
}

/* If no thread can be made, the work stays queued for the next that is free, or for a new try. */
static void start_threads(uv_timer_t *retry) {
    struct workers *workers = retry->data;
    SCOPED_LOCK(&workers->lock);
    while (workers->starting_count < workers->queued.length) {
        if (!thread_start_detached(serve, workers)) {
            if (!uv_is_active((uv_handle_t *)retry))
                uv_timer_start(retry, start_threads, RETRY_MS, 0);
            return;
        }
        workers->thread_count++;
        workers->starting_count++;
    }
}

/* False if no thread was idle, and the work has been queued. */
static bool hand_over(struct workers *workers, struct work *work) {
    SCOPED_LOCK(&workers->lock);
    GList *idle = g_queue_pop_head_link(&workers->idle);
    if (!idle) {
        g_queue_push_tail_link(&workers->queued, &work->link);
        return false;
    }
    struct worker *worker = idle->data;
    worker->work = work;
    pthread_cond_signal(&worker->called);
    return true;
}

void workers_start(struct workers *workers, work_function *run, work_function *finish,
                   void *context, void *job) {
    struct work *work = g_new(struct work, 1);
    *work = (struct work){run, finish, context, job, {work}};
    if (!hand_over(workers, work))
        start_threads(&workers->retry);
}
