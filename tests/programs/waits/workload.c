/* Sorts numbers in one thread, beside as many blocked threads as its argument says. For each line
 * of input it does the same work again, and prints how many microseconds that took. */
#include "../common.h"

#include <time.h>

enum {
    COUNT = 1 << 14,
    ROUNDS = 30,
};

static int compare(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static NOINLINE void sort_numbers(void) {
    static int numbers[COUNT];
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < COUNT; i++)
            numbers[i] = rand_r(&seed);
        qsort(numbers, COUNT, sizeof *numbers, compare);
    }
}

static long long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void *idle(void *unused) {
    sleep_forever();
    return unused;
}

int main(int argument_count, char **arguments) {
    for (long i = strtol(arguments[argument_count - 1], NULL, 10); i > 0; i--)
        start_thread_named("idle", idle, NULL);
    puts("ready");
    while (next_command()) {
        long long start = microseconds();
        sort_numbers();
        printf("%lld\n", microseconds() - start);
    }
}
