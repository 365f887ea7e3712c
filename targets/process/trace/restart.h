/* Makes a thread repeat a system call that failed with EINTR only because it was stopped.
 *
 * On x86 the kernel does it, given the right result. On ARM and RISC-V it has made up its mind
 * before the stop, so we put pc and the first argument back, and must ourselves see to it that a
 * signal handler still ends the call. All of this is for the thread's tracer. */
#pragma once

#include "targets/process/trace/tracer.h"

/* NT_PRSTATUS. */
struct register_set {
    _Alignas(uint64_t) uint8_t words[1024];
    size_t size;
};

/* False unless the thread is in a stop. */
bool register_set_read(struct register_set *set, int tid);

/* Before a thread is asked to stop. */
void restart_prepare(int tid);

/* Once it has. `set` is where its registers came from. */
void restart_broken_call(struct tracee *tracee, struct register_set *set);

/* Before it goes on, with this signal or 0. Lets the call fail after all if a handler is to run. */
void restart_review(const struct tracee *tracee, int signal);

/* The size of the instruction that makes a system call, where a restart is by rewinding. */
static inline uint64_t restart_distance(const struct arch *arch,
                                        const struct registers *registers) {
    return registers->values[arch->mode_slot] & arch->mode_flag ? 2 : 4;
}
