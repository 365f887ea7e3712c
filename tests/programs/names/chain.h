/* A chain of real and inlined calls, for the tests of names. Each call has a mark, by which a test
 * finds its line. */
#pragma once

#define INLINED static inline __attribute__((always_inline))
#define CALLED __attribute__((noinline))

extern volatile int chain_sink;

void chain_wait(void);
void chain_enter(void);

INLINED void inner(void) {
    chain_wait(); // @inner
    chain_sink++;
}

INLINED void middle(void) {
    if (chain_sink >= 0)
        inner(); // @middle
    chain_sink++;
}
