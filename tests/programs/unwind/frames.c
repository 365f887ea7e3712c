/* Crashes under frames of every shape, two signal handlers included. It first makes the same calls
 * harmlessly, and prints their return addresses, innermost first. With an argument, it crashes at
 * once after other, deeper calls, and on SPARC it leaves its register windows where they are. */
#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, used)) static
#define NOTE() (returns[depth++] = __builtin_extract_return_addr(__builtin_return_address(0)))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static void *returns[32];
static volatile int depth;
static volatile int rounds = 2;
static volatile int flushes = 1;
static int harmless;
static int *volatile victim = &harmless;

FUNCTION void leaf(void) {
    NOTE();
#if defined(__sparc__) && defined(__arch64__)
    if (flushes)
        __asm__ volatile("flushw");
#elif defined(__sparc__)
    if (flushes)
        __asm__ volatile("ta 3");
#endif
    *victim = 1;
}

FUNCTION int wrapped(int count, void (*next)(void)) {
    if (__builtin_expect(count < 0, 1))
        return 0;
    NOTE();
    next();
    return count + depth;
}

FUNCTION void dynamic(int size, void (*next)(void)) {
    NOTE();
    char *space = alloca(size);
    USE(space);
    harmless += wrapped(depth, next);
    USE(space);
}

FUNCTION void large(void (*next)(void)) {
    char space[70000];
    NOTE();
    USE(space);
    dynamic(100 + depth, next);
    USE(space);
}

FUNCTION void on_second(int number, siginfo_t *information, void *context) {
    NOTE();
    USE(number);
    USE(information);
    large(leaf);
    USE(context);
}

FUNCTION void on_first(int number) {
    NOTE();
    kill(getpid(), SIGUSR2);
    USE(number);
}

FUNCTION void signal_self(void) {
    NOTE();
    raise(SIGUSR1);
    USE(0);
}

FUNCTION void descend(int count) {
    if (count > 0)
        descend(count - 1);
    USE(0);
}

int main(int argument_count, char **arguments) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_first}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = on_second, .sa_flags = SA_SIGINFO},
              NULL);
    if (argument_count > 1) {
        descend(2000);
        flushes = 0;
        victim = NULL;
        large(leaf);
    }
    for (int round = 0; round < rounds; round++) {
        large(signal_self);
        while (depth > 0)
            printf("%p ", returns[--depth]);
        puts("");
        fflush(stdout);
        victim = NULL;
    }
    USE(arguments);
    return 0;
}
