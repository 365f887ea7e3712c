/* The chain of frame pointers, as the ABI lays it out. */
#include "unwind/evidence.h"

static struct step follow_window(struct walker *walker, const struct frame_state *callee,
                                 struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct arch_register *fp = &arch->registers[arch->fp_slot];
    struct cfi_row row = {
        .cfa = {CFI_REGISTER_PLUS, .base = fp->column, .offset = arch->calls.stack_bias},
        .return_column = fp[1].column,
        .vendor_state = true,
    };
    return step_by_row(walker, &row, METHOD_FRAME_CHAIN, callee, caller);
}

static struct step follow_link(struct walker *walker, const struct frame_state *callee,
                               struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct frame_chain_layout *layout = &arch->frame_chain;
    uint64_t pointer = 0;
    if (layout->kind == CHAIN_WINDOWS)
        return follow_window(walker, callee, caller);
    if (layout->kind == CHAIN_RECORD && !registers_get(&callee->registers, arch->fp_slot, &pointer))
        return STEP(LACKS_REGISTER);
    if (layout->kind == CHAIN_NONE ||
        (layout->kind == CHAIN_BACK &&
         !reader_word(walker->memory, callee->frame.sp, arch->format, &pointer)))
        return STEP(NO_ANSWER);
    if (pointer == 0 && (callee->frame.method == METHOD_FRAME_CHAIN || layout->kind == CHAIN_BACK))
        return STEP(ENDS_AT_ZERO);
    uint64_t link;
    uint64_t word;
    uint64_t slot = pointer + layout->return_offset;
    if (pointer < callee->frame.sp || pointer % arch->format.word_size != 0 ||
        !reader_word(walker->memory, pointer + layout->link_offset, arch->format, &link) ||
        !reader_word(walker->memory, slot, arch->format, &word))
        return STEP(NO_ANSWER);
    state_from_slot(walker, caller, slot, word, METHOD_FRAME_CHAIN);
    if (layout->kind == CHAIN_RECORD)
        registers_set(&caller->registers, arch->fp_slot, link);
    return caller->frame.pc == 0 && layout->kind == CHAIN_BACK ? STEP(ENDS_AT_ZERO) : STEP(FOUND);
}

struct step step_by_frame_chain(struct walker *walker, const struct frame_state *callee,
                                struct frame_state *caller) {
    /* A top frame may have no link of its own, or only half of one. The frame pointer is then still
     * its caller's, and following it would skip that caller. */
    if (!callee->frame.is_after_call &&
        step_by_analysis(walker, callee, caller).outcome == STEP_FOUND) {
        caller->frame.method = METHOD_FRAME_CHAIN;
        return STEP(FOUND);
    }
    /* A return to an overwritten address leaves the frame pointer of any frame above. */
    if (!callee->site)
        return STEP(NO_ANSWER);
    /* The chain ends at code that is seen to be built without it, or it would skip that caller.
     * Generated interpreters move sp in ways that mislead analysis, so there it must be certain. */
    struct frame_state expected;
    strategy *expect = callee->frame.mapping->module ? step_by_likely_row : step_by_certain_row;
    enum step_outcome expected_outcome = expect(walker, callee, &expected).outcome;
    bool has_expectation = expected_outcome <= STEP_ENDS_AT_ZERO;
    struct step step = follow_link(walker, callee, caller);
    if (step.outcome == STEP_ENDS_AT_ZERO && expected_outcome == STEP_ENDS_AT_ZERO)
        return step;
    bool floats = walker->arch->frame_chain.floats;
    if (has_expectation && step.outcome != STEP_LACKS_REGISTER &&
        (step.outcome != STEP_FOUND || (floats ? caller->return_slot != expected.return_slot
                                               : caller->frame.sp != expected.frame.sp)))
        return STEP(NO_ANSWER);
    if (has_expectation && step.outcome == STEP_FOUND && floats) {
        *caller = expected;
        caller->frame.method = METHOD_FRAME_CHAIN;
    }
    if (step.outcome == STEP_FOUND &&
        (!is_plausible(callee, caller) || call_fit(walker, callee, caller, false, NULL) == FIT_NO))
        return STEP(NO_ANSWER);
    return step;
}
