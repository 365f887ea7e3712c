/* A library that calls back through a function called NAME, which has a frame of FRAME bytes. */
#ifndef FRAME
#define FRAME 16
#endif

__attribute__((noinline)) void NAME(void (*callback)(void)) {
    volatile char frame[FRAME];
    frame[0] = 0;
    callback();
    frame[0]++;
}

void visit(void (*callback)(void)) {
    NAME(callback);
    __asm__ volatile("");
}
