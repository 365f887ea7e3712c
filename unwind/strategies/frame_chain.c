/* The chain of frame pointers, as the ABI lays it out. */
#include "unwind/evidence.h"

static struct step follow_link(struct walker *walker, const struct frame_state *callee,
                               struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct frame_chain_layout *layout = &arch->frame_chain;
    uint64_t frame_pointer;
    if (!registers_get(&callee->registers, arch->fp_slot, &frame_pointer))
        return STEP(LACKS_REGISTER);
    if (frame_pointer == 0 && callee->frame.method == METHOD_FRAME_CHAIN)
        return STEP(ENDS_AT_ZERO);
    uint64_t link;
    uint64_t pc;
    if (frame_pointer < callee->frame.sp || frame_pointer % arch->format.word_size != 0 ||
        !reader_word(walker->memory, frame_pointer + layout->link_offset, arch->format, &link) ||
        !reader_word(walker->memory, frame_pointer + layout->return_offset, arch->format, &pc))
        return STEP(NO_ANSWER);
    caller->registers.known = 0;
    registers_set(&caller->registers, arch->pc_slot, pc);
    registers_set(&caller->registers, arch->sp_slot, frame_pointer + layout->caller_sp_offset);
    registers_set(&caller->registers, arch->fp_slot, link);
    state_locate(walker, caller, METHOD_FRAME_CHAIN, true);
    return STEP(FOUND);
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
    bool has_expectation = expect(walker, callee, &expected).outcome <= STEP_ENDS_AT_ZERO;
    struct step step = follow_link(walker, callee, caller);
    if (has_expectation && step.outcome != STEP_LACKS_REGISTER &&
        (step.outcome != STEP_FOUND || caller->frame.sp != expected.frame.sp))
        return STEP(NO_ANSWER);
    if (step.outcome == STEP_FOUND &&
        (!is_plausible(callee, caller) || call_fit(walker, callee, caller, false, NULL) == FIT_NO))
        return STEP(NO_ANSWER);
    return step;
}
