#include "unwind/strategy.h"

/* Tried in this order, afresh for each frame. */
static const struct {
    strategy *step;
    unsigned methods;
} strategies[] = {
    {step_by_signal_frame, METHOD_BIT(METHOD_SIGNAL)},
    {step_by_tables, METHOD_BIT(METHOD_SIGNAL) | METHOD_BIT(METHOD_CFI)},
    {step_by_analysis, METHOD_BIT(METHOD_ANALYSIS)},
    {step_by_frame_chain, METHOD_BIT(METHOD_FRAME_CHAIN)},
    {step_by_scan, METHOD_BIT(METHOD_ANALYSIS) | METHOD_BIT(METHOD_SCAN)},
    {step_to_fiber_base, METHOD_BIT(METHOD_CFI) | METHOD_BIT(METHOD_ANALYSIS)},
};

struct step step_to_caller(struct walker *walker, unsigned methods,
                           const struct frame_state *callee, struct frame_state *caller,
                           bool *lacked_register) {
    if (callee->site && callee->site->base != BASE_NONE)
        return callee->site->base == BASE_OF_DETOUR ? STEP(NO_ANSWER) : STEP(OUTERMOST);
    struct step failure = STEP(NO_ANSWER);
    for (size_t i = 0; i < G_N_ELEMENTS(strategies); i++) {
        if (!(strategies[i].methods & methods))
            continue;
        struct step step = strategies[i].step(walker, callee, caller);
        if (walker->memory->has_missed)
            return (struct step){STEP_UNREADABLE, walker->memory->missed_address};
        /* A scan credits analysis with a caller that the code confirms, if that is allowed. */
        if (step.outcome == STEP_FOUND && strategies[i].step == step_by_scan &&
            !(methods & METHOD_BIT(METHOD_ANALYSIS)))
            caller->frame.method = METHOD_SCAN;
        if (step.outcome == STEP_OUTERMOST ||
            (step.outcome == STEP_FOUND && (METHOD_BIT(caller->frame.method) & methods)))
            return step;
        if (step.outcome == STEP_LACKS_REGISTER && lacked_register)
            *lacked_register = true;
        if (step.outcome != STEP_FOUND && step.outcome < failure.outcome)
            failure = step;
    }
    return failure;
}

void state_locate(struct walker *walker, struct frame_state *state, enum frame_method method,
                  bool is_after_call) {
    struct frame *frame = &state->frame;
    *frame = (struct frame){.pc = state->registers.values[walker->arch->pc_slot],
                            .sp = state->registers.values[walker->arch->sp_slot],
                            .method = method,
                            .is_after_call = is_after_call};
    frame->mapping = frame->pc ? address_map_find(walker->map, frame_address(frame)) : NULL;
    state->site = NULL;
    if (!frame->mapping)
        return;
    struct code code = state_code(walker, state);
    state->site = site_of(&code, frame->pc - code.bias, is_after_call);
    /* No call stands before a return address that was made by hand. */
    frame->is_after_call &= state->site->base != BASE_OF_FIBER;
}

const struct cfi_row *state_table_row(struct walker *walker, const struct frame_state *state) {
    if (!state->site || state->site->table_row)
        return state->site ? state->site->table_row : NULL;
    /* A debug file with more tables may have been installed since. */
    return address_map_table_row(walker->map, state->frame.mapping, frame_address(&state->frame));
}
