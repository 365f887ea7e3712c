#include "unwind/strategy.h"

/* Tried in this order, afresh for each frame. */
static const struct {
    strategy *step;
    unsigned methods;
} strategies[] = {
    {step_by_signal_frame, METHOD_BIT(METHOD_SIGNAL)},
    {step_by_tables, METHOD_BIT(METHOD_SIGNAL) | METHOD_BIT(METHOD_CFI) | METHOD_BIT(METHOD_EHABI)},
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

uint64_t return_address_of(struct walker *walker, uint64_t word) {
    const struct call_convention *calls = &walker->arch->calls;
    /* Few stubs and cores tell which bits are the signature, but code is seldom where a wrong
     * guess would put it. */
    for (const uint8_t *width = calls->address_widths; width && *width; width++) {
        uint64_t address = word & ((UINT64_C(1) << *width) - 1);
        if (address && address_map_find(walker->map, address - 1))
            return address;
    }
    if (calls->address_widths)
        return word & ((UINT64_C(1) << calls->address_widths[0]) - 1);
    return word ? word_wrap(walker->arch->format, word + calls->return_offset) : 0;
}

/* A return address has the mode in it. A thread that is only seen to be blocked shows no status
 * register, but it has just made a system call. */
static uint64_t mode_of(const struct walker *walker, const struct frame_state *state) {
    const struct arch *arch = walker->arch;
    uint64_t status;
    if (!arch->mode_flag || state->frame.is_after_call ||
        state->registers.values[arch->pc_slot] % 2)
        return state->registers.values[arch->pc_slot] & arch_mode_mask(arch);
    if (registers_get(&state->registers, arch->mode_slot, &status))
        return (status & arch->mode_flag) != 0;
    if (!state->frame.mapping)
        return 0;
    struct code code = state_code(walker, state);
    struct instruction last;
    return code_decode(&code, (state->frame.pc - code.bias - arch->instruction_alignment) | 1,
                       &last) &&
           last.enters_kernel;
}

void state_locate(struct walker *walker, struct frame_state *state, enum frame_method method,
                  bool is_after_call) {
    const struct arch *arch = walker->arch;
    struct frame *frame = &state->frame;
    *frame = (struct frame){.pc = state->registers.values[arch->pc_slot] & ~arch_mode_mask(arch),
                            .sp = state->registers.values[arch->sp_slot] + arch->calls.stack_bias,
                            .method = method,
                            .is_after_call = is_after_call};
    frame->mapping = frame->pc ? address_map_find(walker->map, frame_address(frame)) : NULL;
    state->mode = mode_of(walker, state);
    state->site = NULL;
    state->is_stray_trampoline = false;
    if (!frame->mapping) {
        state->stray_syscall =
            stray_syscall_ahead(arch, address_map_memory(walker->map), frame->pc | state->mode);
        state->is_stray_trampoline = is_sigreturn(arch, state->stray_syscall.number);
        return;
    }
    if (code_is_foreign(arch, frame->mapping))
        return;
    struct code code = state_code(walker, state);
    state->site = site_of(&code, (frame->pc | state->mode) - code.bias, is_after_call);
    /* No call stands before a return address that was made by hand. */
    frame->is_after_call &= state->site->base != BASE_OF_FIBER;
}

void state_from_slot(struct walker *walker, struct frame_state *state, uint64_t slot_address,
                     uint64_t word, enum frame_method method) {
    const struct arch *arch = walker->arch;
    const struct frame_chain_layout *chain = &arch->frame_chain;
    registers_set(&state->registers, arch->pc_slot, return_address_of(walker, word));
    registers_set(&state->registers, arch->sp_slot,
                  slot_address - chain->return_offset + chain->caller_sp_offset);
    state->registers.known =
        SLOT_BIT(arch->pc_slot) | (chain->floats ? 0 : SLOT_BIT(arch->sp_slot));
    state->return_slot = slot_address;
    state_locate(walker, state, method, true);
}

const struct cfi_row *state_table_row(struct walker *walker, const struct frame_state *state) {
    if (!state->site || state->site->table_row)
        return state->site ? state->site->table_row : NULL;
    /* A debug file with more tables may have been installed since. */
    return address_map_table_row(walker->map, state->frame.mapping, frame_address(&state->frame));
}
