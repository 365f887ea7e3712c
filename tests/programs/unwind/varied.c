/* Runs once through many kinds of frame, for a walk at every instruction. */
#include <alloca.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

struct triple {
    long values[3];
};

static volatile int sink;
static volatile int one = 1;

KEEP static int touch(volatile char *bytes) {
    bytes[0] = (char)sink;
    return bytes[0] + 1;
}

KEEP static int leaf(int value) {
    return value * 3 + sink;
}

KEEP static int shrink_wrapped(int value) {
    if (__builtin_expect(value == 0, 1))
        return 7;
    int first = leaf(value);
    return leaf(first) + first + value;
}

KEEP static int with_alloca(int size) {
    return touch(alloca(size)) + leaf(size);
}

KEEP static int with_array_in_loop(int count) {
    int sum = 0;
    for (int i = 1; i <= count; i++) {
        char bytes[i * 40];
        sum += touch(bytes);
    }
    return sum;
}

KEEP static int realigned(int value) {
    _Alignas(128) char bytes[200];
    return touch(bytes) + value;
}

KEEP static int realigned_with_alloca(int size) {
    _Alignas(64) char bytes[64];
    return touch(bytes) + touch(alloca(size)) + size;
}

KEEP static int probed(void) {
    char bytes[40000];
    return touch(bytes) + 1;
}

KEEP static int many_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i) {
    return leaf(a + b + c + d + e + f + g + h) + i;
}

KEEP static struct triple by_value(int seed) {
    return (struct triple){{leaf(seed), seed, sink}};
}

KEEP static int variadic(int count, ...) {
    va_list arguments;
    va_start(arguments, count);
    int sum = 0;
    while (count-- > 0)
        sum += leaf(va_arg(arguments, int));
    va_end(arguments);
    return sum;
}

static int (*volatile function_pointer)(int) = leaf;
static struct triple (*volatile triple_pointer)(int) = by_value;

KEEP static int tail_calls(int value) {
    if (value & 1)
        return shrink_wrapped(value);
    return function_pointer(leaf(value) + value);
}

KEEP static int switched(int value) {
    switch (value) {
    case 0:
        return leaf(1) + 2;
    case 1:
        return tail_calls(value);
    case 2:
        return leaf(leaf(value)) * value;
    case 3:
        return with_alloca(64) - 1;
    case 4:
        return 9;
    case 5:
        return function_pointer(value);
    default:
        abort();
    }
}

KEEP static int interpret(const unsigned char *program) {
    static const void *const operations[] = {&&stop, &&add, &&call};
    int accumulator = 0;
    goto *operations[*program++];
add:
    accumulator += *program++;
    goto *operations[*program++];
call:
    accumulator = leaf(accumulator);
    goto *operations[*program++];
stop:
    return accumulator;
}

__attribute__((cold)) KEEP static void rarely(int value) {
    sink = value;
}

KEEP static int with_cold_part(int value) {
    int result = leaf(value);
    if (value == 1) {
        rarely(result);
        result += leaf(result);
    }
    return result + leaf(value);
}

static int compare(const void *a, const void *b) {
    return leaf(*(const int *)a) - leaf(*(const int *)b);
}

static void on_plain_signal(int number) {
    sink = leaf(number) + 1;
}

static void on_signal_with_information(int number, siginfo_t *information, void *context) {
    (void)context;
    kill(getpid(), SIGUSR1);
    sink = number + information->si_code;
}

KEEP static _Noreturn void finish(void) {
    for (;;) {
        if (leaf(one))
            exit(EXIT_SUCCESS);
        sink = 0;
    }
}

int main(void) {
    static const unsigned char program[] = {1, 5, 2, 1, 3, 2, 0};
    int numbers[] = {3, 1, 2};
    char text[64];
    struct timespec now;
    sink = shrink_wrapped(one - 1) + shrink_wrapped(one) + with_array_in_loop(one * 3);
    sink =
        realigned(one) + realigned_with_alloca(one * 100) + probed() + interpret(program + one - 1);
    sink = many_arguments(one, one, one, one, one, one, one, one, one) + variadic(one * 2, 1, 2);
    sink = (int)(by_value(one).values[1] + triple_pointer(one).values[0] + div(one * 7, 2).rem);
    for (int i = 0; i < one * 6; i++)
        sink = switched(i) + tail_calls(i) + with_cold_part(i);
    qsort(numbers, 3, sizeof *numbers, compare);
    snprintf(text, sizeof text, "%d %s %.2f", sink, "text", one * 1.5);
    free(strdup(text));
    clock_gettime(CLOCK_MONOTONIC, &now);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_plain_signal}, NULL);
    sigaction(
        SIGUSR2,
        &(struct sigaction){.sa_sigaction = on_signal_with_information, .sa_flags = SA_SIGINFO},
        NULL);
    kill(getpid(), SIGUSR2);
    finish();
}
