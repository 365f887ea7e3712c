/* The interface between the walk and its ways of getting from a frame to its caller. The weaker a
 * strategy is, the more evidence it asks for (see evidence.h). */
#pragma once

#include "unwind/site.h"
#include "unwind/walk.h"

struct frame_state {
    struct frame frame;
    const struct site *site; /* NULL if pc is not in code. */
    struct registers registers;
};

struct walker {
    const struct arch *arch;
    struct address_map *map;
    struct reader *memory;
    size_t search_budget; /* Words to scan and trial steps to take, for the whole walk. */
    bool is_on_trial; /* A candidate's callers are being tried, which starts no further trial. */
};

struct step {
    enum step_outcome {
        STEP_FOUND,
        STEP_OUTERMOST,
        /* The rest let the next strategy try. If none does better, the first of these counts. */
        STEP_ENDS_AT_ZERO, /* The return address is zero: the end of a stack, or damage. */
        STEP_UNREADABLE,
        STEP_LACKS_REGISTER,
        STEP_NO_ANSWER,
    } outcome;
    uint64_t unreadable_address;
};

#define STEP(name) ((struct step){.outcome = STEP_##name})

/* On STEP_FOUND, all of `caller` has been set. */
typedef struct step strategy(struct walker *walker, const struct frame_state *callee,
                             struct frame_state *caller);

strategy step_by_signal_frame;
strategy step_by_tables;
strategy step_by_analysis;
strategy step_by_frame_chain;
strategy step_by_scan;
strategy step_to_fiber_base;

/* Tries the strategies for the given methods in order. `lacked_register` may be NULL. */
struct step step_to_caller(struct walker *walker, unsigned methods,
                           const struct frame_state *callee, struct frame_state *caller,
                           bool *lacked_register);

/* The one evaluator, for rows from any source. It asks for no evidence. */
struct step step_by_row(struct walker *walker, const struct cfi_row *row, enum frame_method method,
                        const struct frame_state *callee, struct frame_state *caller);

/* Fills in a state's frame and site from its registers. */
void state_locate(struct walker *walker, struct frame_state *state, enum frame_method method,
                  bool is_after_call);

/* The state must have a mapping. */
static inline struct code state_code(const struct walker *walker, const struct frame_state *state) {
    return code_of(walker->arch, walker->map, state->frame.mapping);
}

/* NULL if no table covers the frame. */
const struct cfi_row *state_table_row(struct walker *walker, const struct frame_state *state);
