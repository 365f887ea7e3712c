/* The kernel refuses to let a thread close a cycle of priority-inheriting mutexes. glibc then parks
 * the thread for good, on a word in the lock function's own frame that says nothing of the mutex.
 */
#pragma once

#include "targets/process/capture/capture.h"
#include "targets/process/waits/glibc_locks.h"

/* `thread` is in a futex call. False unless it is parked so, and its mutex is beyond doubt. That
 * takes its registers, so a parked thread is stopped for a moment. */
bool parked_thread_find_mutex(struct process *process, const struct thread *thread,
                              struct lock *lock);
