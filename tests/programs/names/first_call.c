/* A unit whose code starts with an inlined call. */
#include "chain.h"

static inline void relay(void (*callee)(void)) {
    callee(); // @relay
    chain_sink++;
}

void pass_on(void (*callee)(void));

void pass_on(void (*callee)(void)) {
    relay(callee); // @pass_on
    chain_sink++;
}
