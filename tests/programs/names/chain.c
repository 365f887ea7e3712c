#include "chain.h"

#include <stdio.h>

volatile int chain_sink;

CALLED void chain_wait(void) {
    puts("ready");
    fflush(stdout);
    chain_sink = fgetc(stdin); // @chain_wait
}

static CALLED void hidden(void) {
    middle(); // @hidden
}

void chain_enter(void) {
    hidden(); // @chain_enter
    chain_sink++;
}

#ifdef REBUILT /* Another build, with other code at the same addresses. */
__attribute__((section(".text.unlikely"))) void impostor(void) {
    __asm__ volatile(".fill 1024, 1, 0x90");
}
#endif
