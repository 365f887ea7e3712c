/* The compiler's tables. They are nearly always right, but hand-written assembly often has none of
 * the directives that it needs, and the stack itself may have been overwritten. */
#include "unwind/evidence.h"

static enum frame_method method_of(const struct cfi_row *row) {
    return row->source == CFI_SOURCE_EHABI ? METHOD_EHABI : METHOD_CFI;
}

/* A blocked thread shows no frame pointer. Analysis knows how far above sp the frame is. */
static struct step supply_frame_pointer(struct walker *walker, const struct cfi_row *row,
                                        const struct frame_state *callee,
                                        struct frame_state *caller) {
    int slot = arch_slot(walker->arch, row->cfa.base);
    if (row->cfa.kind != CFI_REGISTER_PLUS || slot == NO_SLOT ||
        step_by_analysis(walker, callee, caller).outcome != STEP_FOUND)
        return STEP(LACKS_REGISTER);
    struct frame_state completed = *callee;
    registers_set(&completed.registers, slot, caller->frame.sp - (uint64_t)row->cfa.offset);
    return step_by_row(walker, row, method_of(row), &completed, caller);
}

/* The call before the return address seems not to lead here, so the address may be a stale one that
 * a wrong rule has landed on. The table stands unless the code itself shows a better one. */
static bool is_overruled(struct walker *walker, const struct frame_state *callee,
                         const struct frame_state *caller) {
    struct frame_state other;
    return step_by_certain_row(walker, callee, &other).outcome == STEP_FOUND &&
           other.frame.sp != caller->frame.sp && is_plausible(callee, &other) &&
           call_fit(walker, callee, &other, false, NULL) != FIT_NO;
}

/* EHABI describes no prologue or epilogue, and nor does CFI describe the end of a window. That
 * matters only where a function was interrupted. */
static bool is_outside_body(struct walker *walker, const struct cfi_row *row, struct step step,
                            const struct frame_state *callee, const struct frame_state *caller) {
    struct frame_state other;
    return !callee->frame.is_after_call &&
           (row->source == CFI_SOURCE_EHABI || walker->arch->window.count) &&
           step_by_analysis(walker, callee, &other).outcome == STEP_FOUND &&
           (step.outcome != STEP_FOUND || other.frame.sp != caller->frame.sp ||
            other.frame.pc != caller->frame.pc);
}

struct step step_by_tables(struct walker *walker, const struct frame_state *callee,
                           struct frame_state *caller) {
    const struct cfi_row *row = state_table_row(walker, callee);
    if (!row)
        return STEP(NO_ANSWER);
    struct step step = step_by_row(walker, row, method_of(row), callee, caller);
    if (step.outcome == STEP_LACKS_REGISTER)
        step = supply_frame_pointer(walker, row, callee, caller);
    if (is_outside_body(walker, row, step, callee, caller))
        return STEP(NO_ANSWER);
    /* The tables for i386's _start also cover the pc thunk that it calls. */
    if (step.outcome == STEP_OUTERMOST && !callee->frame.is_after_call &&
        step_by_certain_row(walker, callee, caller).outcome == STEP_FOUND &&
        is_plausible(callee, caller) && call_fit(walker, callee, caller, false, NULL) == FIT_YES)
        return STEP(NO_ANSWER);
    if (step.outcome != STEP_FOUND || row->signal_frame)
        return step;
    /* Tables can describe a switch to another stack, so the caller's frame may be anywhere. */
    if (!state_may_be_returned_to(caller))
        return STEP(NO_ANSWER);
    if (call_fit(walker, callee, caller, false, NULL) == FIT_NO &&
        is_overruled(walker, callee, caller))
        return STEP(NO_ANSWER);
    return step;
}
