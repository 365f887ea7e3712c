/* A fiber library starts a stack by hand, with the start of a function as its return address. That
 * could be damage too, so it is believed only when the scan has found no stack above it. */
#include "unwind/analysis/entry_verdict.h"
#include "unwind/evidence.h"

static bool is_function_start(struct walker *walker, const struct frame_state *state) {
    struct code code = state_code(walker, state);
    uint64_t address = state->frame.pc - code.bias;
    const struct cfi_row *row = state_table_row(walker, state);
    uint64_t symbol_start = 0;
    g_autofree char *name =
        code.mapping->module ? module_symbol(code.mapping->module, address, &symbol_start) : NULL;
    if (row || name)
        return (row && row->function_start == address) || symbol_start == address;
    return entry_verdict_of(&code, address | state->mode) == ENTRY_FRAMED;
}

struct step step_to_fiber_base(struct walker *walker, const struct frame_state *callee,
                               struct frame_state *caller) {
    static const struct site base = {.base = BASE_OF_FIBER};
    const struct cfi_row *row = state_table_row(walker, callee);
    struct step step = row ? step_by_row(walker, row, METHOD_CFI, callee, caller)
                           : step_by_certain_row(walker, callee, caller);
    if (walker->is_on_trial || step.outcome != STEP_FOUND || !caller->site ||
        caller->site->follows_call || caller->frame.sp < callee->frame.sp)
        return STEP(NO_ANSWER);
    state_locate(walker, caller, caller->frame.method, false);
    if (!caller->site || !is_function_start(walker, caller))
        return STEP(NO_ANSWER);
    caller->site = &base;
    return STEP(FOUND);
}
