#include "server/workers.h"

#include "support/scoped.h"

enum {
    RETRY_MS = 20
};

struct work {
    void *job;
    work_function *finish;
    void *context;
};

struct workers {
    void (*run)(void *job);
    GThreadPool *pool;
    uv_async_t wake;
    uv_timer_t retry;
    pthread_mutex_t lock;
    GQueue finished;
};

static void run_work(void *item, void *context) {
    struct work *work = item;
    struct workers *workers = context;
    workers->run(work->job);
    pthread_mutex_lock(&workers->lock);
    g_queue_push_tail(&workers->finished, work);
    pthread_mutex_unlock(&workers->lock);
    uv_async_send(&workers->wake);
}

static struct work *next_finished(struct workers *workers) {
    SCOPED_LOCK(&workers->lock);
    return g_queue_pop_head(&workers->finished);
}

static void on_wake(uv_async_t *wake) {
    for (struct work *work; (work = next_finished(wake->data));) {
        work->finish(work->context, work->job);
        g_free(work);
    }
}

struct workers *workers_create(uv_loop_t *loop, int max_threads, void (*run)(void *job)) {
    struct workers *workers = g_new(struct workers, 1);
    *workers =
        (struct workers){.run = run,
                         .pool = g_thread_pool_new(run_work, workers, max_threads, false, NULL),
                         .wake.data = workers,
                         .retry.data = workers,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    uv_async_init(loop, &workers->wake, on_wake);
    uv_timer_init(loop, &workers->retry);
    /* A few idle threads stay for good, as the system may have none to give when one is needed. */
    g_thread_pool_set_max_idle_time(0);
    return workers;
}

static void on_closed(uv_handle_t *retry) {
    g_free(retry->data);
}

static void close_retry(uv_handle_t *wake) {
    uv_close((uv_handle_t *)&((struct workers *)wake->data)->retry, on_closed);
}

void workers_destroy(struct workers *workers) {
    g_thread_pool_free(workers->pool, false, true);
    uv_timer_stop(&workers->retry);
    uv_close((uv_handle_t *)&workers->wake, close_retry);
}

/* Setting the limit has the pool seek threads for the work that is queued. */
static void on_retry(uv_timer_t *retry) {
    GThreadPool *pool = ((struct workers *)retry->data)->pool;
    if (g_thread_pool_set_max_threads(pool, g_thread_pool_get_max_threads(pool), NULL))
        uv_timer_stop(retry);
}

void workers_start(struct workers *workers, void *job, work_function *finish, void *context) {
    struct work work = {job, finish, context};
    /* If no thread can be made, the work stays queued for the next one that is free. */
    if (!g_thread_pool_push(workers->pool, g_memdup2(&work, sizeof work), NULL) &&
        !uv_is_active((uv_handle_t *)&workers->retry))
        uv_timer_start(&workers->retry, on_retry, RETRY_MS, RETRY_MS);
}
