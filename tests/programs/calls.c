/* main calls outer, which calls middle through an inlined function, which calls inner, which
 * sleeps. With an argument, main first recurses that deep through `ping` and `pong`. */
#include "common.h"

char greeting[] = "hello, reader";

NOINLINE void inner(void) {
    puts("ready");
    sleep_forever();
}

NOINLINE void middle(void) {
    inner(); /* The call of inner. */
    NO_TAIL_CALL();
}

static inline __attribute__((always_inline)) void inlined(void) {
    middle();
    NO_TAIL_CALL();
}

NOINLINE void outer(void) {
    inlined();
    NO_TAIL_CALL();
}

void pong(long depth);

NOINLINE void ping(long depth) {
    pong(depth - 1);
    NO_TAIL_CALL();
}

NOINLINE void pong(long depth) {
    if (depth > 1)
        ping(depth - 1);
    else
        outer();
    NO_TAIL_CALL();
}

int main(int count, char **arguments) {
    if (count > 1)
        ping(strtol(arguments[1], NULL, 10));
    outer();
    return 0;
}
