/* What a call does for its caller: whether it comes back, and how much stack it pops. */
#pragma once

#include "unwind/code.h"

struct callee {
    enum {
        CALLEE_UNKNOWN,
        CALLEE_RETURNS,
        CALLEE_NEVER_RETURNS,
    } outcome;
    int popped_size;
    /* It returns, and was not seen to call out of the module. gcc may call such a function with an
     * unaligned stack, and so even from a function with no frame. */
    bool is_self_contained;
};

/* Goes by the name of an imported function, and runs no analysis of its own. */
struct callee callee_glance(const struct code *code, const struct instruction *call);

/* Also explores a callee that is in the same code. */
struct callee callee_study(const struct code *code, const struct instruction *call);
