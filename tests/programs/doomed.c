/* A process to take cores of. Its second thread waits for a line, and then crashes as that says,
 * beneath a call through `relay`. With -DRELAY this file is that function alone, for a library.
 * An argument is a number of GiB of heap to reserve. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

int relay(int (*function)(void));

#ifndef DOOMED
NOINLINE int relay(int (*function)(void)) {
#ifdef PATCHED
    __asm__ volatile(".space 256"); /* More than alignment can hide. It is never run. */
#endif
    return function() + 1;
}
#endif

#ifndef RELAY
static volatile int forever = 1;
static void *volatile wild = (void *)0x1230;
static pthread_barrier_t in_place;

NOINLINE static int store(void) {
    return *(volatile int *)wild = 1;
}

NOINLINE static int obey(void) {
    char line[32] = "";
    pthread_barrier_wait(&in_place);
    if (!fgets(line, sizeof line, stdin))
        exit(0);
    if (strcmp(line, "abort\n") == 0)
        abort();
    if (strcmp(line, "vdso\n") == 0)
        return (int)time(wild) + 1;
    if (strcmp(line, "noncanonical\n") == 0)
        wild = (void *)(~0UL / 3);
    return store() + 1;
}

NOINLINE static void *victim(void *unused) {
    return (char *)unused + relay(obey);
}

NOINLINE static void on_signal(int number) {
    (void)number;
    pthread_barrier_wait(&in_place);
    while (forever)
        pause();
}

NOINLINE static void *bystander(void *unused) {
    return (char *)unused + raise(SIGUSR1);
}

int main(int argc, char **argv) {
    if (argc > 1)
        *(char *)mmap(NULL, strtoul(argv[1], NULL, 10) << 30, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) = 1;
    signal(SIGUSR1, on_signal);
    pthread_barrier_init(&in_place, NULL, 3);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_t thread;
    pthread_create(&thread, &small, victim, NULL);
    pthread_create(&thread, &small, bystander, NULL);
    pthread_barrier_wait(&in_place);
    puts("ready");
    fflush(stdout);
    while (forever)
        pause();
}
#endif
