/* Threads to sample. Each argument starts one:
 *
 *   work      spends three quarters of its time in `major`, and the rest in `minor`
 *   calls     makes calls that do nearly nothing, so that it is mostly in prologues and epilogues
 *   churn     starts one brief thread after another
 *   deep      spins under more stack than the kernel copies
 *   kernel    reads /dev/zero
 *   write     writes large blocks to a pipe, and ends the program if one is cut short
 *   odd       sleeps in functions with awkward names
 *   sleep     sleeps
 *
 * A line of input starts one more. At the end of the input, the program exits. */
#include "../common.h"

#include <fcntl.h>

enum {
    BLOCK_SIZE = 4 << 20
};

static char block[BLOCK_SIZE];

static NOINLINE void spin(int count) {
    for (volatile int i = 0; i < count; i++)
        continue;
}

static NOINLINE void major(void) {
    for (int i = 0; i < 3; i++)
        spin(10000);
    NO_TAIL_CALL();
}

static NOINLINE void minor(void) {
    spin(10000);
    NO_TAIL_CALL();
}

static NOINLINE void *work(void *unused) {
    while (forever) {
        major();
        minor();
    }
    return unused;
}

static NOINLINE void *calls(void *unused) {
    while (forever)
        spin(0);
    return unused;
}

static void *brief(void *unused) {
    major();
    return unused;
}

static void *churn(void *unused) {
    while (forever)
        pthread_join(start_thread_named("brief", brief, NULL), NULL);
    return unused;
}

static NOINLINE void *deep(void *unused) {
    volatile char room[100000];
    room[0] = 0;
    work(unused);
    return room[0] ? unused : NULL;
}

static NOINLINE void *kernel(void *unused) {
    int zeros = open("/dev/zero", O_RDONLY);
    while (read(zeros, block, sizeof block) > 0)
        continue;
    return unused;
}

static void *drain(void *end) {
    static char part[1 << 16];
    while (read(*(int *)end, part, sizeof part) > 0)
        continue;
    return NULL;
}

static NOINLINE void *write_blocks(void *unused) {
    static int ends[2];
    if (pipe(ends) != 0)
        abort();
    start_thread_named("drain", drain, ends);
    while (write(ends[1], block, sizeof block) == sizeof block)
        continue;
    exit(3);
    return unused;
}

static NOINLINE void *sleep_now(void *unused) {
    sleep_forever();
    return unused;
}

/* The tests rename these two. */
NOINLINE void odd_inner(void) {
    sleep_now(NULL);
    NO_TAIL_CALL();
}

NOINLINE void *odd_outer(void *unused) {
    odd_inner();
    NO_TAIL_CALL();
    return unused;
}

static void start(const char *name) {
    static const struct {
        const char *name;
        void *(*body)(void *);
    } bodies[] = {{"work", work},     {"calls", calls},    {"churn", churn},
                  {"deep", deep},     {"kernel", kernel},  {"write", write_blocks},
                  {"odd", odd_outer}, {"sleep", sleep_now}};
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        if (strcmp(name, bodies[i].name) == 0)
            start_thread_named(name, bodies[i].body, NULL);
    }
}

int main(int argument_count, char **arguments) {
    for (int i = 1; i < argument_count; i++)
        start(arguments[i]);
    puts("ready");
    for (const char *name; (name = next_command());) {
        start(name);
        puts("started");
    }
}
