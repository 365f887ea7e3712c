/* What a stop does to a thread that is blocked in a system call. Most calls restart by themselves,
 * but a few fail with EINTR or return early. Thread-safe. */
#pragma once

#include "unwind/arch/arch.h"

enum stop_effect {
    STOP_GOES_UNNOTICED,
    STOP_NEEDS_RESTART,
    STOP_RESETS_TIMEOUT,        /* It needs a restart, which starts its timeout afresh. */
    STOP_RESETS_SOCKET_TIMEOUT, /* So it does, if the first argument is a socket. */
    STOP_CUTS_TRANSFER,         /* So it may; or the call returns a short count. */
};

/* The first argument, which a result may have replaced, is not looked at. */
enum stop_effect stop_effect_on(const struct arch *arch, int64_t syscall_number,
                                const struct registers *registers);
