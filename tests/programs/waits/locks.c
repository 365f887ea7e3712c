/* Threads that wait for locks, in the way that the arguments choose.
 *
 *   cycle KIND COUNT   COUNT threads each hold a lock, and want the next one's
 *   timed              as `cycle normal 2`, but one of them would give up in an hour
 *   join               one thread holds a mutex and joins another, which wants it
 *   innocent           waits that look like those for locks, and a queue behind a holder
 *   handover           a mutex changes hands while a thread sleeps on it
 *   contend COUNT      threads take locks in every order, but never deadlock */
#include "../common.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    MAX_LOCKS = 8
};

pthread_mutex_t mutexes[MAX_LOCKS];
pthread_rwlock_t rwlocks[MAX_LOCKS];
static pthread_barrier_t barrier;
static const char *kind = "normal";
static long count = 2;

static bool is_kind(const char *name) {
    return strstr(kind, name);
}

static void init_mutex(pthread_mutex_t *mutex) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, is_kind("recursive")    ? PTHREAD_MUTEX_RECURSIVE
                                           : is_kind("errorcheck") ? PTHREAD_MUTEX_ERRORCHECK
                                           : is_kind("adaptive")   ? PTHREAD_MUTEX_ADAPTIVE_NP
                                                                   : PTHREAD_MUTEX_NORMAL);
    if (is_kind("inherit"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (is_kind("robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    if (is_kind("shared"))
        pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(mutex, &attributes);
}

static void start_numbered(void *(*body)(void *)) {
    pthread_barrier_init(&barrier, NULL, count);
    for (long i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof name, "t%d", (int)i % 100);
        start_thread_named(name, body, &mutexes[i]);
    }
}

static NOINLINE void *close_cycle(void *own) {
    long index = (pthread_mutex_t *)own - mutexes;
    long next = (index + 1) % count;
    if (is_kind("rwlock"))
        pthread_rwlock_wrlock(&rwlocks[index]);
    else
        pthread_mutex_lock(own);
    pthread_barrier_wait(&barrier);
    if (is_kind("rwlock"))
        (index == 0 ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&rwlocks[next]);
    else if (is_kind("timed") && index == 0)
        pthread_mutex_timedlock(&mutexes[next], &(struct timespec){time(NULL) + 3600});
    else
        pthread_mutex_lock(&mutexes[next]);
    abort();
}

static void *take(void *mutex) {
    pthread_mutex_lock(mutex);
    return NULL;
}

static void *hold_and_join(void *mutex) {
    pthread_mutex_lock(mutex);
    pthread_join(start_thread_named("joined", take, mutex), NULL);
    abort();
}

static void *write_lock(void *rwlock) {
    pthread_rwlock_wrlock(rwlock);
    abort();
}

static void *hold_and_await_semaphore(void *mutex) {
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(mutex);
    sem_wait(&semaphore);
    pthread_mutex_unlock(mutex);
    return NULL;
}

/* The word holds the thread's own id, as that of a join holds the other's. */
static void *await_own_id(void *word) {
    *(int *)word = gettid();
    syscall(SYS_futex, word, FUTEX_WAIT, gettid(), NULL);
    abort();
}

static void wait_innocently(void) {
    static int words[16];
    pthread_mutex_lock(&mutexes[0]);
    start_thread_named("queued", take, &mutexes[0]);
    pthread_join(start_thread_named("careless", take, &mutexes[1]), NULL);
    start_thread_named("orphan", take, &mutexes[1]);
    pthread_rwlock_rdlock(&rwlocks[0]);
    start_thread_named("writer", write_lock, &rwlocks[0]);
    kind = "inherit";
    init_mutex(&mutexes[2]);
    start_thread_named("semaphore", hold_and_await_semaphore, &mutexes[2]);
    start_thread_named("lookalike", await_own_id, words);
}

static void *take_and_keep(void *mutex) {
    pthread_mutex_lock(mutex);
    puts("taken");
    sleep_forever();
    return NULL;
}

static void hand_over(void) {
    pthread_mutex_lock(&mutexes[0]);
    start_thread_named("first", take_and_keep, &mutexes[0]);
    start_thread_named("second", take_and_keep, &mutexes[0]);
    puts("ready");
    next_command();
    pthread_mutex_unlock(&mutexes[0]);
    sleep_forever();
}

static void *do_nothing(void *unused) {
    return unused;
}

/* A thread waits only while it holds nothing, but holds what others want a moment later. */
static NOINLINE void *contend(void *own) {
    unsigned seed = (pthread_mutex_t *)own - mutexes;
    while (forever) {
        int choice = rand_r(&seed) % 64;
        pthread_mutex_t *mutex = &mutexes[choice % 4];
        if (choice == 0) {
            pthread_join(start_thread_named("brief", do_nothing, NULL), NULL);
        } else if (choice < 16) {
            (choice % 2 ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&rwlocks[0]);
            usleep(1);
            pthread_rwlock_unlock(&rwlocks[0]);
        } else {
            pthread_mutex_lock(mutex);
            usleep(1);
            pthread_mutex_unlock(mutex);
        }
    }
    return NULL;
}

int main(int argument_count, char **arguments) {
    const char *mode = arguments[1];
    if (argument_count > 2)
        count = strtol(arguments[argument_count - 1], NULL, 10);
    kind = argument_count > 3 ? arguments[2] : mode;
    for (int i = 0; i < MAX_LOCKS; i++) {
        static const char *const kinds[] = {"normal", "inherit", "robust", "recursive"};
        if (strcmp(mode, "contend") == 0)
            kind = kinds[i % 4];
        init_mutex(&mutexes[i]);
    }
    if (strcmp(mode, "join") == 0)
        start_thread_named("joiner", hold_and_join, &mutexes[0]);
    else if (strcmp(mode, "innocent") == 0)
        wait_innocently();
    else if (strcmp(mode, "handover") == 0)
        hand_over();
    else
        start_numbered(strcmp(mode, "contend") == 0 ? contend : close_cycle);
    puts("ready");
    printf("%p %p %zu %zu\n", (void *)mutexes, (void *)rwlocks, sizeof(pthread_mutex_t),
           sizeof(pthread_rwlock_t));
    sleep_forever();
}
