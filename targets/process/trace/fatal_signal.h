/* Tells a crash from the signals that a program lives through, or is simply ended by. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct crash {
    int pid;
    int tid;
    int signal;
    int code; /* si_code and si_addr. */
    uint64_t address;
    bool is_init; /* The process is the first of a pid namespace. */
};

/* For the tracer of a thread that has stopped to take `signal`. True if that would end the process
 * as a crash does: it is one that dumps core, and is neither handled nor ignored. */
bool signal_is_crash(int tid, int signal, struct crash *crash);
