/* A thread that sleeps in the second of two nested signal handlers. The argument says where they
 * run: on the "same" stack, or on an alternate one "above" or "below" it. With "fault", the first
 * signal comes from a function's very first instruction. */
#include "common.h"

#include <signal.h>

enum {
    STACK_SIZE = 1 << 20
};

static char stacks[3][STACK_SIZE] __attribute__((aligned(4096)));
static const char *place;

NOINLINE static void second_handler(int number) {
    (void)number;
    puts("ready");
    sleep_forever();
}

NOINLINE static void first_handler(int number) {
    (void)number;
    raise(SIGUSR2);
    NO_TAIL_CALL();
}

__attribute__((naked)) NOINLINE static void fault_at_once(void) {
    __asm__("ud2");
}

NOINLINE static void interrupted(void) {
    if (strcmp(place, "fault") == 0)
        fault_at_once();
    else
        raise(SIGILL);
    NO_TAIL_CALL();
}

static void *body(void *unused) {
    if (strcmp(place, "above") == 0 || strcmp(place, "below") == 0)
        sigaltstack(&(stack_t){.ss_sp = stacks[*place == 'a' ? 2 : 0], .ss_size = STACK_SIZE},
                    NULL);
    interrupted();
    return unused;
}

int main(int count, char **arguments) {
    place = arguments[count - 1];
    sigaction(SIGILL, &(struct sigaction){.sa_handler = first_handler, .sa_flags = SA_ONSTACK},
              NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = second_handler, .sa_flags = SA_ONSTACK},
              NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stacks[1], STACK_SIZE);
    pthread_t thread;
    pthread_create(&thread, &attributes, body, NULL);
    return pthread_join(thread, NULL);
}
