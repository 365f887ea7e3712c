/* Decides how long to put off the stop of a thread that may be in a large write, or a transfer like
 * it, which a stop would cut short.
 *
 * The kernel does not say which call a running thread is in. But only a transfer that blocks can be
 * cut, so such a thread can be read without a stop once it next blocks. */
#pragma once

#include "targets/process/capture/probe.h"

struct thread_activity {
    uint64_t user_ticks;
    uint64_t kernel_ticks;
    uint64_t sleeps;
    uint64_t writes;
    uint64_t written_bytes;
};

/* One for each thread. It starts as zeros. */
struct transfer_guard {
    int64_t seen_until;   /* It has lately been seen in a transfer, */
    int64_t judged_until; /* or its activity has lately been judged. */
    bool is_unfinished;   /* A transfer is what it was last seen blocked in, however long ago. */
    bool is_suspect;
    bool has_large_writes;
    struct thread_activity judged;
    uint64_t ticks; /* Its time on a processor when it was last known to block. */
};

/* Call it whenever the probe has seen the thread blocked. */
void transfer_guard_note(struct transfer_guard *guard, const struct probe *probe);

/* True if the thread has been seen in a transfer in the last second. */
bool transfer_guard_has_seen(const struct transfer_guard *guard);

enum guard_advice {
    GUARD_LOOK_AGAIN,
    GUARD_STOP,
    GUARD_LEAVE, /* It is surely streaming, and has not been caught blocked. */
};

/* For a thread that does not stay blocked. `start` belongs to one request, and starts as 0. */
enum guard_advice transfer_guard_advise(struct transfer_guard *guard, const struct probe *probe,
                                        int64_t *start);
