/* Descriptors and locks that are given back when their scope ends. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>
#include <unistd.h>

static inline void scoped_close(const int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
}

#define SCOPED_DESCRIPTOR __attribute__((cleanup(scoped_close))) int

static inline pthread_mutex_t *scoped_lock(pthread_mutex_t *mutex) {
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void scoped_unlock(pthread_mutex_t **mutex) {
    pthread_mutex_unlock(*mutex);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration.
#define SCOPED_LOCK(mutex)                                                                         \
    __attribute__((cleanup(scoped_unlock), unused)) pthread_mutex_t *G_PASTE(held_, __LINE__) =    \
        scoped_lock(mutex)
// NOLINTEND(bugprone-macro-parentheses)
