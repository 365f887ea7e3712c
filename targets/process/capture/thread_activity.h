/* What /proc has counted of a thread's doings, since it began. */
#pragma once

#include "targets/process/capture/probe.h"

/* A count that the kernel does not keep is 0. */
struct thread_activity {
    uint64_t user_ticks;
    uint64_t kernel_ticks;
    int64_t run_us; /* While the thread is on a processor, this is behind by some milliseconds. */
    uint64_t turns; /* On a processor. */
    bool is_on_processor;
    uint64_t sleeps;
    /* These count a call once it has returned, and never count a `send` or a `recv`. */
    uint64_t reads;
    uint64_t writes;
    uint64_t written_bytes;
};

/* The ticks are those of the probe's last look. */
struct thread_activity thread_activity_read(const struct probe *probe);

uint64_t thread_activity_read_sleeps(const struct probe *probe);
