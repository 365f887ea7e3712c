#include "server/tidier.h"

#include <malloc.h>

enum {
    DELAY_MS = 5000
};

void tidier_init(struct tidier *tidier, uv_loop_t *loop) {
    uv_timer_init(loop, &tidier->timer);
    tidier->timer.data = tidier;
}

void tidier_deinit(struct tidier *tidier) {
    uv_close((uv_handle_t *)&tidier->timer, NULL);
}

/* On a worker, since the last close of a deleted file can block. */
static void tidy(void *context, void *service_pointer) {
    struct service *service = service_pointer;
    ((struct tidier *)context)->has_more = spare_buffer_age(&service->spare);
    module_cache_drop_deleted(service->cache);
    malloc_trim(0);
}

static void finish(void *context, void *service) {
    (void)service;
    struct tidier *tidier = context;
    tidier->is_at_work = false;
    if (tidier->has_more)
        tidier_note_use(tidier);
    tidier->on_done(tidier);
}

static void on_time(uv_timer_t *timer) {
    struct tidier *tidier = timer->data;
    if (tidier->is_at_work) {
        tidier_note_use(tidier);
        return;
    }
    tidier->is_at_work = true;
    workers_start(tidier->workers, tidy, finish, tidier, tidier->service);
}

void tidier_note_use(struct tidier *tidier) {
    if (!uv_is_active((uv_handle_t *)&tidier->timer))
        uv_timer_start(&tidier->timer, on_time, DELAY_MS, 0);
}
