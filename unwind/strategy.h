/* The interface between the walk and its ways of getting from a frame to its caller. */
#pragma once

#include "unwind/walk.h"

struct frame_state {
    struct frame frame;
    struct registers registers;
};

struct step {
    enum step_outcome {
        STEP_NO_ANSWER,
        STEP_FOUND,
        STEP_OUTERMOST,
        STEP_UNREADABLE,
        STEP_LACKS_REGISTER,
    } outcome;
    uint64_t unreadable_address;
};

/* On STEP_FOUND, a strategy has set the caller's registers, pc and sp among them, and its frame's
 * `method` and `is_after_call`. */
typedef struct step strategy(const struct walk_subject *subject, const struct frame_state *callee,
                             struct frame_state *caller);

strategy step_by_tables;
strategy step_by_frame_chain;

/* The one evaluator, for rows from any source. */
struct step step_by_row(const struct walk_subject *subject, const struct cfi_row *row,
                        const struct frame_state *callee, struct frame_state *caller);
