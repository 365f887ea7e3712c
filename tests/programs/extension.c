/* A library for Python to hang in. Neither function minds a signal. */
#include <pthread.h>

void lock_twice(void);
void spin_forever(void);

void lock_twice(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (;;)
        pthread_mutex_lock(&mutex);
}

void spin_forever(void) {
    for (volatile int count = 0;; count = !count)
        continue;
}
