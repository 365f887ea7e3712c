/* A process behind a stub of the GDB remote serial protocol, such as gdbserver. */
#pragma once

#include "targets/target.h"

#include <stdatomic.h>

enum {
    REMOTE_DEFAULT_TIMEOUT_MS = 10000
};

struct remote_options {
    const char *address;
    int pid;             /* For a stub in --multi mode; otherwise 0. */
    int64_t timeout_ms;  /* For the connection, and for each reply. */
    bool allows_command; /* The address may be "| COMMAND". */
    bool is_one_off;     /* It detaches at the end of its first capture, before names are sought. */
    /* These must outlive the target. */
    _Atomic uint64_t *round_trips;
    atomic_size_t *open_count;      /* Counts the target from before it connects. */
    const atomic_bool *is_unwanted; /* Cuts a capture short. */
};

/* Leaves the process paused, as the stub has it. Destroying the target detaches. */
struct target *remote_target_create(const struct remote_options *remote_options,
                                    const struct target_options *options, struct error *error);
