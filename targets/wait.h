/* What a blocked thread waits for. Ids are as stackd sees them, whatever the target's namespace. */
#pragma once

#include "unwind/arch/arch.h"

struct system_call {
    int64_t number;
    uint64_t arguments[SYSCALL_ARGUMENTS];
};

enum wait_kind {
    WAIT_OTHER, /* Only the call is known. */
    WAIT_FILES,
    WAIT_CHILD,
    WAIT_FUTEX, /* A condition, a semaphore, or a lock that records no holder. */
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_THREAD,
};

struct open_file {
    int descriptor; /* -1 for a path that is being opened. */
    char *path;     /* As in /proc/PID/fd. NULL if the descriptor has been closed since. */
    char *protocol; /* These are a socket's, as far as they are known. */
    char *local;
    char *peer;
};

struct thread_wait {
    struct system_call call;
    uint64_t sp;
    uint64_t sleep_id;     /* Equal in two captures only if the thread did not run between them. */
    bool was_woken;        /* By a stop of ours, so it may not be back in its call yet. */
    const char *call_name; /* It lives for ever. */
    enum wait_kind kind;

    GArray *files; /* Of struct open_file; or NULL. */
    bool has_more_files;
    GArray *children; /* Of int: any of these will do. Or NULL. */

    uint64_t address; /* Of the lock or the futex. */
    char *symbol;     /* The variable that holds the lock; or NULL. */
    bool has_timeout;
    int holder; /* Or the thread that is being joined. 0 if there is none, or it is unknown. */
    bool is_abandoned; /* The holder is no longer a thread of the process. */
    int deadlock;      /* The lowest tid of the cycle that the thread is certain to be in; or 0. */
};

struct thread_wait *thread_wait_create(const struct system_call *call, uint64_t sp,
                                       uint64_t sleep_id);

/* Takes NULL too. */
void thread_wait_destroy(struct thread_wait *wait);

/* Takes over the file's strings. */
void thread_wait_add_file(struct thread_wait *wait, struct open_file file);
