/* Rows from instruction analysis, each checked against the live stack as far as its trust needs. */
#include "unwind/analysis/function_map.h"
#include "unwind/evidence.h"

enum verdict {
    VERDICT_WRONG,
    VERDICT_POSSIBLE,
    VERDICT_RIGHT,
};

static enum verdict judge(struct walker *walker, enum candidate_trust trust,
                          const struct frame_state *callee, const struct frame_state *caller) {
    if (!is_plausible(callee, caller))
        return VERDICT_WRONG;
    if (trust == TRUST_CERTAIN)
        return VERDICT_RIGHT;
    /* A virtual machine may return to any of its code, but that is too little to back a guess. V8
     * leaves the address at which it entered an optimized loop on top of the stack. */
    if (trust == TRUST_GUESS && caller->site && !caller->site->follows_call &&
        !caller->frame.mapping->module)
        return VERDICT_WRONG;
    enum fit fit = call_fit(walker, callee, caller, trust == TRUST_GUESS, NULL);
    if (fit == FIT_YES || fit == FIT_NO)
        return fit == FIT_YES ? VERDICT_RIGHT : VERDICT_WRONG;
    return trust == TRUST_LIKELY || try_callers(walker, caller) >= TRIAL_FIBER_BASE
               ? VERDICT_POSSIBLE
               : VERDICT_WRONG;
}

struct contest {
    struct walker *walker;
    const struct frame_state *callee;
    struct frame_state *winner;
    enum verdict verdict;
    struct step failure;
};

static void enter(struct contest *contest, struct candidate candidate) {
    if (contest->verdict == VERDICT_RIGHT)
        return;
    struct frame_state spare;
    struct frame_state *caller = contest->verdict == VERDICT_WRONG ? contest->winner : &spare;
    struct step step =
        step_by_row(contest->walker, candidate.row, METHOD_ANALYSIS, contest->callee, caller);
    if (step.outcome != STEP_FOUND) {
        bool counts = candidate.trust == TRUST_CERTAIN || step.outcome == STEP_LACKS_REGISTER;
        if (counts && step.outcome < contest->failure.outcome)
            contest->failure = step;
        return;
    }
    enum verdict verdict = judge(contest->walker, candidate.trust, contest->callee, caller);
    if (verdict > contest->verdict && caller == &spare)
        *contest->winner = spare;
    contest->verdict = MAX(verdict, contest->verdict);
}

/* Once a call has come back, the link register points at the function's own code. */
static bool has_stale_link(struct walker *walker, const struct frame_state *callee) {
    uint64_t link;
    if (!callee->site || !arch_has_link_register(walker->arch) ||
        !registers_get(&callee->registers, walker->arch->calls.link_slot, &link))
        return false;
    struct code code = state_code(walker, callee);
    return function_map_find(function_map_of(&code, return_address_of(walker, link) - code.bias),
                             callee->site->instruction_address, NULL);
}

struct step step_by_analysis(struct walker *walker, const struct frame_state *callee,
                             struct frame_state *caller) {
    const struct analysis *analysis = state_analysis(walker, callee);
    if (analysis->is_outermost)
        return STEP(OUTERMOST);
    struct contest contest = {walker, callee, caller, VERDICT_WRONG, STEP(NO_ANSWER)};
    for (size_t i = 0; i < analysis->count; i++)
        enter(&contest, analysis->candidates[i]);
    bool is_certain = analysis->count > 0 && analysis->candidates[0].trust == TRUST_CERTAIN;
    /* A call through a null or wild pointer has made no frame yet, and nor has a bare jump. */
    if (contest.verdict == VERDICT_WRONG && !callee->frame.is_after_call && !is_certain &&
        !has_stale_link(walker, callee)) {
        struct cfi_row row;
        analysis_entry_row(walker->arch, &row);
        enter(&contest, (struct candidate){&row, callee->site ? TRUST_GUESS : TRUST_LIKELY});
    }
    return contest.verdict == VERDICT_WRONG ? contest.failure : STEP(FOUND);
}
