/* Starts the command of `stackd run` as if stackd were not there, and ends as it did. */
#pragma once

#include "server/socket_address.h"

#include <signal.h>

/* As coreutils' timeout has them. */
enum {
    EXIT_TIMED_OUT = 124,
    EXIT_RUN_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

struct launch {
    sigset_t awaited; /* Blocked from now on, for sigtimedwait. */
    int pid;
    int gate; /* The command does not exec until this is closed. */
};

/* Call it before any thread is started. When it returns, the caller has no other child, and adopts
 * the command's orphans: its descendants are the command's tree, and nothing else.
 * With an `address`, one of its ancestors serves there for as long as it lives. */
bool launch_command(struct launch *launch, char **words, struct socket_address *address,
                    struct error *error);

/* Dies of the same signal, if that is what `wait_status` tells of. Otherwise gives the exit code.
 */
int launch_end_like(int wait_status);

/* False for a signal from the terminal, which `pid` has had too. */
bool launch_should_forward(const siginfo_t *signal, int pid);
