/* Finds the cycles among threads that wait for each other's locks.
 *
 * A capture sees each thread at an instant of its own, so in a busy program it can show a cycle
 * that never was. A cycle counts only once it is proven: each thread is seen blocked in its call,
 * then each lock is read, and then each thread is seen not to have run meanwhile. */
#pragma once

#include "targets/process/capture/capture.h"
#include "targets/process/waits/glibc_locks.h"

/* A wait for a lock that a thread of the same process holds. */
struct held_lock {
    int waiter;
    struct thread_wait *wait;
    struct lock lock;
};

/* `locks` is of struct held_lock, in order of waiter. Sets `deadlock` and `symbol` in the waits.
 * The waits of a cycle that is not proven lose their holders. */
void deadlocks_find(struct process *process, const GArray *threads, const GArray *locks);
