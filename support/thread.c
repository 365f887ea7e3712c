#include "support/thread.h"

#include <glib.h>

bool thread_start_detached(void *(*body)(void *), void *argument) {
    pthread_t thread;
    return pthread_create(&thread, NULL, body, argument) == 0 && pthread_detach(thread) == 0;
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline) {
    struct timespec time = {deadline / G_USEC_PER_SEC, deadline % G_USEC_PER_SEC * 1000};
    return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &time) == 0;
}
