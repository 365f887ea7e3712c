/* A process to take stacks of: THREADS threads, each parked DEPTH calls deep on
 * its own pseudo-random path through 512 functions with different frame sizes.
 *
 *   cc -O2 -g -pthread parked.c -o parked && ./parked THREADS DEPTH [spin]
 *
 * Prints "ready" once every thread is parked. With "spin", the main thread
 * busy-reads the clock and, on SIGUSR1, prints the longest time in microseconds
 * that it was stopped or blocked since the previous SIGUSR1. With "spin-last",
 * the newest thread does that. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

typedef int step_fn(uint32_t seed, int depth);
static step_fn *const steps[512];
static pthread_barrier_t all_parked;
static volatile int forever = 1;
static volatile sig_atomic_t report;
static int max_depth;

__attribute__((noinline)) static int park(void) {
    pthread_barrier_wait(&all_parked);
    while (forever)
        pause();
    return 0;
}

__attribute__((always_inline)) static inline int descend(uint32_t seed, int depth) {
    seed = seed * 1664525u + 1013904223u;
    return depth > 1 ? steps[seed >> 23](seed, depth - 1) : park();
}

#define STEP(n)                                                                                    \
    __attribute__((noinline)) static int step_##n(uint32_t seed, int depth) {                      \
        volatile char locals[8 + 0##n % 23 * 8];                                                   \
        locals[0] = (char)0##n;                                                                    \
        return descend(seed + 0##n, depth) + locals[0];                                            \
    }
#define NAME(n) step_##n,
#define X8(f, p) f(p##0) f(p##1) f(p##2) f(p##3) f(p##4) f(p##5) f(p##6) f(p##7)
#define X64(f, p)                                                                                  \
    X8(f, p##0) X8(f, p##1) X8(f, p##2) X8(f, p##3) X8(f, p##4) X8(f, p##5) X8(f, p##6) X8(f, p##7)
#define X512(f) X64(f, 0) X64(f, 1) X64(f, 2) X64(f, 3) X64(f, 4) X64(f, 5) X64(f, 6) X64(f, 7)
X512(STEP)
static step_fn *const steps[512] = {X512(NAME)};

static void *worker(void *index) {
    return (void *)(intptr_t)steps[(uintptr_t)index % 512]((uint32_t)(uintptr_t)index, max_depth);
}

static void on_report(int signo) {
    (void)signo;
    report = 1;
}

static double now_us(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

/* Losing the core to some other program does not count. */
static int has_slept(void) {
    static long sleeps;
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    long earlier = sleeps;
    sleeps = usage.ru_nvcsw;
    return sleeps != earlier;
}

static void *spin(void *unused) {
    signal(SIGUSR1, on_report);
    int is_watched = 0;
    for (double last = now_us(), longest = 0; forever;) {
        double now = now_us();
        if (is_watched && now - last > 2 && has_slept() && now - last > longest)
            longest = now - last;
        last = now;
        if (report) {
            report = 0;
            printf("%.0f\n", longest);
            fflush(stdout);
            longest = 0;
            is_watched = 1;
            has_slept();
            last = now_us();
        }
    }
    return unused;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return fprintf(stderr, "usage: %s THREADS DEPTH [spin]\n", argv[0]), 2;
    unsigned threads = (unsigned)atoi(argv[1]);
    max_depth = atoi(argv[2]);
    pthread_attr_t attr;
    pthread_attr_init(&attr);
    pthread_attr_setstacksize(&attr, (256 << 10) + (size_t)max_depth * 256);
    pthread_barrier_init(&all_parked, NULL, threads + 1);
    for (uintptr_t i = 0; i < threads; i++) {
        pthread_t thread;
        if (pthread_create(&thread, &attr, worker, (void *)i))
            return perror("pthread_create"), 1;
    }
    pthread_barrier_wait(&all_parked);
    pthread_t last;
    int spins_last = argc > 3 && strcmp(argv[3], "spin-last") == 0;
    if (spins_last)
        pthread_create(&last, NULL, spin, NULL);
    usleep(100000);
    puts("ready");
    fflush(stdout);
    if (argc > 3 && !spins_last)
        spin(NULL);
    while (forever)
        pause();
}
