/* The last resort: a search up the stack for a return address that fits the frames on both sides.
 * It also finds a function's start by the call that targets it, and picks a stack up again above
 * damage. */
#include "unwind/evidence.h"

enum {
    MAX_CANDIDATES_TRIED = 1024,
    SCAN_DISTANCE = 128 << 10,
    ZERO_SCAN_DISTANCE =
        8 << 10, /* Zero is mostly an honest end, so it is not searched past far. */
};

struct scan {
    struct walker *walker;
    const struct frame_state *callee;
    uint64_t start;
    bool is_past_damage;   /* The callee's own return address has been overwritten. */
    bool has_passed_stack; /* A sound run of frames was passed over, since it misfits the callee. */
};

/* The call leads to the callee, which tells us where its function starts and so how its frame is
 * laid out. False if that puts the return address elsewhere: this one is from an earlier call. */
static bool apply_layout(struct scan *scan, const struct layout *layout,
                         struct frame_state *caller) {
    struct walker *walker = scan->walker;
    const struct arch *arch = walker->arch;
    bool is_by_sp = layout_has(layout, CFA_BY_SP);
    struct cfi_row row;
    if (!layout_to_row(layout, is_by_sp ? CFA_BY_SP : CFA_BY_FRAME, arch, &row) ||
        row.cfa.kind != CFI_REGISTER_PLUS)
        return true;
    struct frame_state callee = *scan->callee;
    if (!is_by_sp)
        registers_set(&callee.registers, layout->cfa[CFA_BY_FRAME].base,
                      caller->frame.sp - (uint64_t)row.cfa.offset);
    uint64_t sp = caller->frame.sp;
    if (step_by_row(walker, &row, is_by_sp ? METHOD_ANALYSIS : METHOD_SCAN, &callee, caller)
                .outcome != STEP_FOUND ||
        caller->frame.sp != sp)
        return false;
    struct code code = state_code(walker, scan->callee);
    if (is_by_sp && !code_recall(&code, NOTE_LEARNED_ROW, callee.site->instruction_address))
        code_remember(&code, NOTE_LEARNED_ROW, callee.site->instruction_address, &row,
                      cfi_row_size(&row));
    return true;
}

static bool accept(struct scan *scan, struct frame_state *caller) {
    struct walker *walker = scan->walker;
    if (scan->is_past_damage && walker->is_on_trial)
        return false;
    if (scan->is_past_damage) /* The next fiber's stack may lie just above, and is just as sound. */
        return call_may_go_deeper(walker, caller, caller->frame.sp - scan->start) &&
               try_callers(walker, caller) >= TRIAL_BY_POINTER;
    struct layout layout;
    enum fit fit = call_fit(walker, scan->callee, caller, true, &layout);
    if (fit == FIT_YES && !apply_layout(scan, &layout, caller))
        return false;
    if (caller->frame.method == METHOD_ANALYSIS)
        return true;
    enum trial trial = try_callers(walker, caller);
    if (fit < FIT_MAYBE) {
        scan->has_passed_stack |= trial >= TRIAL_BY_POINTER;
        return false;
    }
    if (fit == FIT_YES)
        return trial >= TRIAL_BROKEN_LATER;
    /* Once stale frames are known to be here, one call through a pointer is as good as the next.
     * Only the last is surely live. */
    return trial >= (scan->has_passed_stack ? TRIAL_THREAD_BASE : TRIAL_FIBER_BASE);
}

/* `address` is that of the word, and `pc` the word itself. */
static bool propose(struct scan *scan, uint64_t address, uint64_t pc, struct frame_state *caller) {
    struct walker *walker = scan->walker;
    const struct arch *arch = walker->arch;
    if (!address_map_find(walker->map, pc - 1))
        return false;
    caller->registers.known = 0;
    registers_set(&caller->registers, arch->pc_slot, pc);
    registers_set(&caller->registers, arch->sp_slot, address + arch->calls.return_address_size);
    state_locate(walker, caller, METHOD_SCAN, true);
    const struct site *site = caller->site;
    /* A helper, such as a pc thunk, makes no calls of its own. */
    if (!site || (site->follows_helper_call && scan->callee->frame.is_after_call))
        return false;
    return site->follows_call || site->base != BASE_NONE ||
           signal_frame_of(arch, site->syscall_number);
}

/* A sound run of frames that was passed over may have been the live stack, above unseen damage. */
static bool may_have_skipped(const struct scan *scan, const struct frame_state *caller) {
    return scan->is_past_damage ||
           (scan->has_passed_stack &&
            call_fit(scan->walker, scan->callee, caller, true, NULL) != FIT_YES);
}

struct step step_by_scan(struct walker *walker, const struct frame_state *callee,
                         struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    /* A trial starts with no frame pointer, so it may need a scan to get past a frame that has one.
     */
    if (walker->is_on_trial && (callee->registers.known & SLOT_BIT(arch->fp_slot)))
        return STEP(NO_ANSWER);
    struct step known = step_by_certain_row(walker, callee, caller);
    bool is_slot_known = known.outcome <= STEP_ENDS_AT_ZERO && caller->frame.sp > callee->frame.sp;
    uint64_t start =
        is_slot_known ? caller->frame.sp - arch->calls.return_address_size : callee->frame.sp;
    /* With no code at pc and no call behind it, a return has gone to an overwritten address. */
    struct scan scan = {walker, callee, start,
                        .is_past_damage =
                            is_slot_known ? !is_plausible(callee, caller) : !callee->site};
    uint64_t end =
        start + (known.outcome == STEP_ENDS_AT_ZERO ? ZERO_SCAN_DISTANCE : SCAN_DISTANCE);
    uint64_t pc;
    size_t tried_count = 0;
    for (uint64_t address = start;
         address < end && walker->search_budget > 0 && tried_count < MAX_CANDIDATES_TRIED &&
         reader_word(walker->memory, address, arch->format, &pc);
         address += arch->format.word_size) {
        walker->search_budget--;
        if (!propose(&scan, address, pc, caller))
            continue;
        tried_count++;
        if (accept(&scan, caller)) {
            caller->frame.follows_gap = may_have_skipped(&scan, caller);
            return STEP(FOUND);
        }
    }
    return STEP(NO_ANSWER);
}
