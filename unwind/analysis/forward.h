/* Finds a frame's layout by running forward to the function's exit: what is popped on the way must
 * be on the stack now. It needs no symbol and no function start. */
#pragma once

#include "unwind/analysis/layout.h"
#include "unwind/code.h"

/* `doubt` is the path's (see explorer.h). False, with UINT_MAX, if no exit is reached, as in an
 * endless loop. */
bool analyse_forward(const struct code *code, uint64_t address, struct layout *layout,
                     unsigned *doubt);
