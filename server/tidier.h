/* Gives back what a server no longer needs, a few seconds after it has been used: freed memory, the
 * spare buffer, and files that have been deleted. An idle server is not woken. For the event loop.
 */
#pragma once

#include "server/service.h"
#include "server/workers.h"

struct tidier {
    /* The owner sets these three, and zeroes the rest. */
    struct service *service;
    struct workers *workers;
    void (*on_done)(struct tidier *tidier);

    uv_timer_t timer;
    bool is_at_work;
    bool has_more;
};

void tidier_init(struct tidier *tidier, uv_loop_t *loop);

/* It must not be at work. The loop must run once more. */
void tidier_deinit(struct tidier *tidier);

void tidier_note_use(struct tidier *tidier);
