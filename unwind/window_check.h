/* Register windows that may not have been written to the stack. The kernel flushes them whenever it
 * stops a thread, but an emulator or a probe may not. Their save areas then hold zeros, or the
 * windows of calls that have long returned. */
#pragma once

#include "unwind/strategy.h"

struct window_check {
    int doubtful_count; /* How many more windows the processor could be holding. */
    uint64_t live_fp;   /* Of the window that the registers show. */
};

struct window_check window_check_begin(struct walker *walker, const struct frame_state *top);

/* False if the step rests on a stale window. One that only could be is marked as a guess. */
bool window_check_step(struct window_check *check, struct walker *walker, struct step step,
                       const struct frame_state *callee, struct frame_state *caller);
