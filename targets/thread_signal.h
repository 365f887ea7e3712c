/* The signal that ends a process, as Linux describes it in a core file or to a tracer. */
#pragma once

#include "targets/target.h"

/* Sets the thread's `signal`, and its fault address if the signal has one. The three numbers are
 * si_signo, si_code and si_addr, as Linux has them on that architecture. */
void thread_set_signal(struct thread *thread, const struct arch *arch, int number, int code,
                       uint64_t address);

/* Takes the fault address from a siginfo_t, if that is whole and is for the thread's `signal`. */
void thread_read_siginfo(struct thread *thread, const struct arch *arch, struct cursor *siginfo);
