/* Decides how long to put off the stop of a thread that may be in a large write, or a transfer like
 * it, which a stop would cut short.
 *
 * The kernel does not say which call a running thread is in. But a thread in a transfer either
 * soon blocks, and can then be read without a stop, or spends all its time in the kernel. So a
 * thread is stopped once it has run for a stretch without blocking, and has left the kernel. */
#pragma once

#include "targets/process/capture/thread_activity.h"

enum {
    GUARD_LONGEST_WAIT_US = 2000000
};

/* The time since a thread last blocked, as far as we have seen it. */
struct stretch {
    uint64_t sleeps;      /* The thread's count, which stays the same throughout, */
    int64_t first_run_us; /* and its time on a processor at our first look. */
    uint64_t turn;        /* The number of its latest turn on a processor, */
    int64_t turn_seen_at; /* and when we first saw it in that one; 0 if the turn is over. */
};

/* One for each thread. It starts as zeros. */
struct transfer_guard {
    int64_t seen_until;   /* It has lately been seen in a transfer, */
    int64_t judged_until; /* or its activity has lately been judged. */
    struct thread_activity judged;
    bool is_unfinished; /* A transfer is what it was last seen blocked in, however long ago. */
    bool is_suspect;    /* It blocks often, in a way that suggests transfers. */
    bool has_large_writes;
    bool may_send;        /* It blocks often, and may do so in a `send`, which is not counted. */
    bool has_other_waits; /* It has been seen blocked in something else than a transfer. */
    bool has_ever_transferred;
    bool is_slow_to_clear; /* It is so seldom out of the kernel that the wait for that was long. */
    uint64_t cleared_kernel_ticks; /* When it was last known to be in no transfer. */
    struct stretch stretch;
};

/* One request's wait for one thread. It starts as zeros. */
struct guard_wait {
    int64_t start;
    struct thread_activity first;
    bool rests_on_stretch; /* The advice to stop holds only until the thread next blocks. */
};

/* Call the first whenever the probe has seen the thread blocked, and the second at each stop. */
void transfer_guard_note(struct transfer_guard *guard, const struct probe *probe);
void transfer_guard_note_stop(struct transfer_guard *guard);

/* True if the thread has been seen in a transfer in the last second. */
bool transfer_guard_has_seen(const struct transfer_guard *guard);

enum guard_advice {
    GUARD_LOOK_AGAIN,
    GUARD_STOP,
    GUARD_LEAVE, /* It seems to be streaming, and has not been caught blocked. */
};

/* For a thread that does not stay blocked. */
enum guard_advice transfer_guard_advise(struct transfer_guard *guard, const struct probe *probe,
                                        struct guard_wait *wait);

/* After the advice: whether to take the thread without a stop instead, if there is a way. */
bool transfer_guard_prefers_no_stop(const struct transfer_guard *guard);

/* At the last moment before a stop: false if the thread has blocked since it was advised. */
bool transfer_guard_confirm(const struct transfer_guard *guard, const struct probe *probe,
                            const struct guard_wait *wait);
