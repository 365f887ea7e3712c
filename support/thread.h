/* Threads, and waits with deadlines. Times are in g_get_monotonic_time's terms. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* False if the system has no room for another thread. */
bool thread_start_detached(void *(*body)(void *), void *argument);

/* Like pthread_cond_wait. False once the deadline has passed. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);
