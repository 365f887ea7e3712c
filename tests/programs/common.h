/* What the programs that the tests look at have in common. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

/* After a call, it keeps the caller's frame on the stack. */
#define NO_TAIL_CALL() __asm__ volatile("")

static volatile int forever = 1;

/* Yama would let only an ancestor look. */
__attribute__((constructor)) static void allow_tracing(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setvbuf(stdout, NULL, _IOLBF, 0);
}

static inline pthread_t start_thread_named(const char *name, void *(*body)(void *),
                                           void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    pthread_setname_np(thread, name);
    return thread;
}

static inline __attribute__((always_inline)) void sleep_forever(void) {
    while (forever)
        pause();
}

/* The next line of input, without its newline; NULL at the end. */
static inline char *next_command(void) {
    static char line[4096];
    return fgets(line, sizeof line, stdin) ? strsep(&(char *){line}, "\n") : NULL;
}
