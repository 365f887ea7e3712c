/* Follows the flow of control from an address, running a machine along each path. Each instruction
 * is visited once, by the path that is trusted most. All the analyses are loops over this.
 *
 * The risk is always the same: a call that never returns has other code after it, of another
 * function or at another stack depth. So going past a call adds doubt. */
#pragma once

#include "support/address_table.h"
#include "unwind/analysis/machine.h"
#include "unwind/code.h"

enum {
    DOUBT_KNOWN_CALL = 1, /* The callee was seen to return. */
    DOUBT_UNKNOWN_CALL = 2,
    DOUBT_PADDED_CALL = 8, /* Padding follows, as it would at the end of a function. */
    DOUBT_GUESS = 16,      /* A computed jump is taken to go to the code after it. */
};

struct path {
    uint64_t address;
    uint64_t rank;
    unsigned doubt;
    struct machine machine;
    struct value last_call_sp; /* These two are for calls that need an aligned stack. */
    struct value highest_call_sp;
    bool is_at_call; /* It waits to go past the call at `address`. */
};

struct explorer_options {
    size_t max_instructions;
    bool maps_function;   /* Go in order of address, not of doubt, and make no guesses. */
    bool ignores_callees; /* Look into no callee; a few are still known by name. */
};

struct explorer {
    const struct code *code;
    struct explorer_options options;
    uint64_t start;
    /* The path that has just reached `instruction`, which it has not run yet. */
    struct path *path;
    struct instruction instruction;
    bool is_path_dropped; /* Set it to go no further that way. */
    bool has_sp_conflict; /* Two paths met at different depths. */
    bool is_out_of_budget;
    GPtrArray *queue;
    struct address_table visited;
};

void explorer_init(struct explorer *explorer, const struct code *code, uint64_t address,
                   struct explorer_options options);
void explorer_deinit(struct explorer *explorer);

#define SCOPED_EXPLORER __attribute__((cleanup(explorer_deinit))) struct explorer

/* Moves to the next instruction. False when there are no more. */
bool explorer_next(struct explorer *explorer);

/* Whether the instruction leaves the function: a return, or a jump that is surely a tail call. If
 * so, `at_exit` is the machine as it would be for the callee's or the return's first instruction.
 */
bool explorer_is_at_exit(const struct explorer *explorer, struct machine *at_exit);

/* Whether an exit with this sp shows that the path ran off the end of its function. A function that
 * makes a call has its return address above that call's sp. */
bool path_has_overrun(const struct path *path, struct value exit_sp);

static inline bool is_computed_jump(const struct instruction *instruction) {
    return instruction->flow == FLOW_JUMP && instruction->target_kind == TARGET_COMPUTED;
}
