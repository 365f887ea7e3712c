/* The interface between the walk and its ways of getting from a frame to its caller. The weaker a
 * strategy is, the more evidence it asks for (see evidence.h). */
#pragma once

#include "unwind/site.h"
#include "unwind/walk.h"

struct frame_state {
    struct frame frame;
    const struct site *site;  /* NULL if pc is not in code of this architecture. */
    uint64_t mode;            /* The bit of its code addresses that picks the instruction set. */
    uint64_t return_slot;     /* The stack word that pc came from, or 0. */
    bool is_stray_trampoline; /* pc is in no known code, yet it is a signal trampoline. */
    struct syscall_ahead stray_syscall; /* That trampoline's. */
    struct registers registers;
};

struct walker {
    const struct arch *arch;
    struct address_map *map;
    struct reader *memory;
    /* Words to scan and trial steps to take, for the whole walk. A nested search may overdraw it.
     */
    int64_t search_budget;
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

/* Where a function returns to, given the word that its caller's call recorded. */
uint64_t return_address_of(struct walker *walker, uint64_t word);

/* Fills in a state's frame and site from its registers. sp may be a guess that is marked unknown.
 */
void state_locate(struct walker *walker, struct frame_state *state, enum frame_method method,
                  bool is_after_call);

/* The same for a caller of which only the stack word with the return address is known. */
void state_from_slot(struct walker *walker, struct frame_state *state, uint64_t slot_address,
                     uint64_t word, enum frame_method method);

static inline bool state_may_be_returned_to(const struct frame_state *state) {
    return state->site ? state->site->may_be_returned_to : state->is_stray_trampoline;
}

/* The state must have a mapping. */
static inline struct code state_code(const struct walker *walker, const struct frame_state *state) {
    return code_of(walker->arch, walker->map, state->frame.mapping);
}

/* NULL if no table covers the frame. */
const struct cfi_row *state_table_row(struct walker *walker, const struct frame_state *state);
