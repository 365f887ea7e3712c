/* Tells which of glibc's locks a futex call waits on, and who holds it. It goes by the call's
 * arguments and the shape of the memory around the futex word, so it needs no symbols. The layouts
 * are part of glibc's ABI, and differ only by word size. */
#pragma once

#include "support/reader.h"
#include "targets/wait.h"

struct lock {
    enum wait_kind kind; /* WAIT_FUTEX if it is none of glibc's. */
    uint64_t address;
    int holder;     /* As the target numbers it; 0 if none is recorded. */
    bool is_shared; /* Other processes may use it. */
};

/* `call` is a futex call. */
struct lock lock_of_call(struct reader *memory, struct data_format format,
                         const struct system_call *call);

/* Whether `call` has the form of glibc's wait for a condition or a semaphore that has not been
 * signalled, with no timeout. */
bool lock_call_is_plain_sleep(const struct system_call *call);

/* The held priority-inheriting mutex that `pointer` leads to, or to whose kind it leads. */
struct lock lock_inheriting_at(struct reader *memory, struct data_format format, uint64_t pointer);
