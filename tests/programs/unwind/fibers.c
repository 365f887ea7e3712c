/* Blocks on a fiber whose stack lies just below another fiber's: fibers makecontext|zero|function.
 * The last two start the stack by hand, as fiber libraries do, with that as the return address. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    STACK_SIZE = 32 << 10,
    STACK_WORDS = STACK_SIZE / sizeof(uintptr_t),
};

#define KEEP __attribute__((noinline))

static _Alignas(16) uintptr_t stacks[2][STACK_WORDS];
static ucontext_t contexts[2];
static ucontext_t main_context;
static volatile int sink;

KEEP static int park(void) {
    puts("ready");
    fflush(stdout);
    while (!sink)
        pause();
    return sink;
}

KEEP static void fiber(void) {
    sink = park() + 1;
}

KEEP static void fiber_end(void) {
    _exit(sink);
}

/* It fills nearly all of its stack, so that its frames come close to the other's. */
KEEP static void neighbour(void) {
    volatile char space[STACK_SIZE - 6000];
    space[0] = 1;
    swapcontext(&contexts[1], &main_context);
    sink = space[0];
}

static void start(int index, void (*function)(void), const char *how) {
    ucontext_t *context = &contexts[index];
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = STACK_SIZE};
    makecontext(context, function, 0);
    /* The highest word in use that is not zero is the return address that makecontext made. */
    uintptr_t *slot = &stacks[index][STACK_WORDS - 1];
    while (*slot == 0)
        slot--;
    if (strcmp(how, "makecontext") != 0)
        *slot = strcmp(how, "zero") == 0 ? 0 : (uintptr_t)fiber_end;
    swapcontext(&main_context, context);
}

int main(int argument_count, char **arguments) {
    start(1, neighbour, arguments[argument_count - 1]);
    start(0, fiber, arguments[argument_count - 1]);
    return sink;
}
