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
    uint64_t slot;           /* Where the callee's return address should be, or else its sp. */
    struct frame_state lost; /* What is known of the caller, should its pc be lost. */
    bool is_slot_certain;    /* If not, the return address may yet turn up elsewhere. */
    bool is_slot_damaged;
    bool is_link_lost;     /* The return address is in a register that is not known. */
    bool has_passed_stack; /* A sound run of frames was passed over, since it misfits the callee. */
};

static bool is_caller_lost(const struct scan *scan) {
    return scan->is_link_lost || (scan->is_slot_damaged && scan->is_slot_certain);
}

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
    struct place slot = layout->saved[arch->pc_slot];
    /* A register that is not known is worked out from where the return address was found. */
    bool is_sure = is_by_sp && callee.registers.known & SLOT_BIT(arch->sp_slot);
    if (!is_sure)
        registers_set(&callee.registers, layout->cfa[is_by_sp ? CFA_BY_SP : CFA_BY_FRAME].base,
                      caller->return_slot - (uint64_t)(slot.offset + row.cfa.offset));
    struct frame_state found;
    enum frame_method method = is_sure ? METHOD_ANALYSIS : METHOD_SCAN;
    if (step_by_row(walker, &row, method, &callee, &found).outcome != STEP_FOUND ||
        found.return_slot != caller->return_slot)
        return false;
    *caller = found;
    return true;
}

/* The next fiber's stack may lie just above, and is just as sound, so only a thread's will do. */
static bool accept_past_damage(struct scan *scan, struct frame_state *caller) {
    struct walker *walker = scan->walker;
    caller->frame.follows_gap = true;
    bool is_size_known = !scan->is_link_lost || !walker->arch->frame_chain.floats;
    uint64_t size = caller->frame.sp - MIN(scan->slot, scan->lost.frame.sp);
    return caller->frame.sp > scan->slot &&
           (!is_size_known || call_may_go_deeper(walker, caller, size)) &&
           try_callers(walker, caller) >= TRIAL_BY_POINTER;
}

static bool accept(struct scan *scan, struct frame_state *caller) {
    struct walker *walker = scan->walker;
    /* With neither sp nor a frame record to go on from, a trial would be more scanning. */
    bool needs_layout = walker->arch->frame_chain.kind == CHAIN_NONE;
    if (is_caller_lost(scan))
        return !needs_layout && accept_past_damage(scan, caller);
    struct layout layout;
    enum fit fit = call_fit(walker, scan->callee, caller, true, &layout);
    bool is_laid_out = fit == FIT_YES && apply_layout(scan, &layout, caller);
    if (needs_layout || (is_laid_out && caller->frame.method == METHOD_ANALYSIS))
        return is_laid_out && caller->registers.known & SLOT_BIT(walker->arch->sp_slot);
    if (!is_laid_out && scan->is_slot_damaged)
        return accept_past_damage(scan, caller);
    if (!is_laid_out && fit == FIT_YES)
        return false;
    enum trial trial = try_callers(walker, caller);
    if (fit < FIT_MAYBE) {
        scan->has_passed_stack |= trial >= TRIAL_BY_POINTER;
        return false;
    }
    if (fit == FIT_YES)
        return trial >= TRIAL_BROKEN_LATER;
    /* Once stale frames are known to be here, one call through a pointer is as good as the next.
     * Only the last is surely live. But the run that was passed over may have been the live stack,
     * above unseen damage. */
    caller->frame.follows_gap = scan->has_passed_stack;
    return trial >= (scan->has_passed_stack ? TRIAL_THREAD_BASE : TRIAL_FIBER_BASE);
}

static bool propose(struct scan *scan, uint64_t address, uint64_t word,
                    struct frame_state *caller) {
    struct walker *walker = scan->walker;
    const struct arch *arch = walker->arch;
    if (!address_map_find(walker->map, return_address_of(walker, word) - 1))
        return false;
    state_from_slot(walker, caller, address, word, METHOD_SCAN);
    /* With no sp, the frame record around the word is the only way on. */
    uint64_t link;
    const struct frame_chain_layout *chain = &arch->frame_chain;
    if (chain->floats && chain->kind == CHAIN_RECORD &&
        reader_word(walker->memory, address - chain->return_offset + chain->link_offset,
                    arch->format, &link))
        registers_set(&caller->registers, arch->fp_slot, link);
    const struct site *site = caller->site;
    /* With a back chain, the first words of a frame belong to the frame below it. */
    if (caller->frame.sp <= scan->callee->frame.sp)
        return false;
    /* A helper, such as a pc thunk, makes no calls of its own. */
    if (!site || (site->follows_helper_call && scan->callee->frame.is_after_call))
        return false;
    return site->follows_call || site->base != BASE_NONE ||
           is_sigreturn(arch, site->syscall.number);
}

/* A function that realigns its stack may keep a copy of its return address beside its link. The
 * caller's frame starts at the original, which the function's row leads to from there. */
static void move_to_original(const struct scan *scan, uint64_t address,
                             struct frame_state *caller) {
    const struct arch *arch = scan->walker->arch;
    struct frame_state callee = *scan->callee;
    struct frame_state found;
    registers_set(&callee.registers, arch->fp_slot, address - arch->frame_chain.return_offset);
    if (step_by_likely_row(scan->walker, &callee, &found).outcome == STEP_FOUND &&
        found.frame.pc == caller->frame.pc && found.frame.sp > caller->frame.sp) {
        *caller = found;
        caller->frame.method = METHOD_SCAN;
    }
}

/* The lost frame's dead space may hold a stale run that joins the live stack at a call through a
 * pointer, or that leads to the loader's entry. A call whose callee fills the gap exactly is live.
 */
static bool accept_exact_fit(struct scan *scan, struct frame_state *caller) {
    if (!call_fills_gap(scan->walker, &scan->lost, caller))
        return false;
    const struct arch *arch = scan->walker->arch;
    /* A back chain ends in zero at a thread's base too. */
    enum trial least = arch->frame_chain.kind == CHAIN_BACK ? TRIAL_FIBER_BASE : TRIAL_BY_POINTER;
    caller->frame.follows_gap = true;
    if (try_callers(scan->walker, caller) >= least)
        return true;
    /* The damage may have reached the saved registers. */
    caller->registers.known &= SLOT_BIT(arch->pc_slot) | SLOT_BIT(arch->sp_slot);
    return try_callers(scan->walker, caller) >= least;
}

static bool search(struct scan *scan, uint64_t start, uint64_t end,
                   bool (*takes)(struct scan *scan, struct frame_state *caller),
                   struct frame_state *caller) {
    struct walker *walker = scan->walker;
    struct data_format format = walker->arch->format;
    uint64_t pc;
    size_t tried_count = 0;
    for (uint64_t address = start;
         address < end && walker->search_budget > 0 && tried_count < MAX_CANDIDATES_TRIED &&
         reader_word(walker->memory, address, format, &pc);
         address += format.word_size) {
        walker->search_budget--;
        if (!propose(scan, address, pc, caller))
            continue;
        tried_count++;
        move_to_original(scan, address, caller);
        if (takes(scan, caller))
            return true;
    }
    return false;
}

/* A frame further up may need a frame pointer that the callee has left alone. */
static void note_lost(struct scan *scan, const struct frame_state *caller) {
    const struct arch *arch = scan->walker->arch;
    scan->lost = (struct frame_state){.frame.sp = caller->frame.sp};
    registers_set(&scan->lost.registers, arch->sp_slot, caller->frame.sp - arch->calls.stack_bias);
    const struct registers *own = &scan->callee->registers;
    uint64_t anchors = arch->frame_chain.anchor_slots | SLOT_BIT(arch->fp_slot);
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (anchors & own->known & caller->registers.known & SLOT_BIT(slot) &&
            own->values[slot] == caller->registers.values[slot])
            registers_set(&scan->lost.registers, slot, own->values[slot]);
    }
}

/* A blocked thread shows no link register, and clang does not save it in a function that never
 * returns. No word on the stack is then the caller's address, however well it fits. */
static bool is_link_lost(struct scan *scan) {
    struct walker *walker = scan->walker;
    const struct frame_state *callee = scan->callee;
    int slot = walker->arch->calls.link_slot;
    if (!arch_has_link_register(walker->arch) || callee->registers.known & SLOT_BIT(slot))
        return false;
    struct frame_state supplied = *callee;
    struct frame_state caller;
    registers_set(&supplied.registers, slot, callee->frame.pc);
    const struct cfi_row *row = state_table_row(walker, callee);
    struct step step = row ? step_by_row(walker, row, METHOD_CFI, &supplied, &caller)
                           : step_by_likely_row(walker, &supplied, &caller);
    if (step.outcome != STEP_FOUND || caller.return_slot)
        return false;
    note_lost(scan, &caller);
    return true;
}

struct step step_by_scan(struct walker *walker, const struct frame_state *callee,
                         struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    /* Windows chain all frames, and leave their return addresses all over dead stack space. */
    if (arch->window.count)
        return STEP(NO_ANSWER);
    /* A trial starts with no frame pointer, so it may need a scan to get past a frame that has one.
     */
    if (walker->is_on_trial && (callee->registers.known & SLOT_BIT(arch->fp_slot)))
        return STEP(NO_ANSWER);
    /* With no code at pc and no call behind it, a return has gone to an overwritten address. */
    struct scan scan = {walker, callee, .slot = callee->frame.sp, .is_slot_certain = !callee->site,
                        .is_slot_damaged = !callee->site};
    note_lost(&scan, callee);
    scan.is_link_lost = is_link_lost(&scan);
    struct step known = step_by_likely_row(walker, callee, caller);
    if (known.outcome <= STEP_ENDS_AT_ZERO && caller->frame.sp > callee->frame.sp) {
        scan.slot = caller->return_slot ? caller->return_slot
                                        : caller->frame.sp - arch->calls.return_address_size;
        note_lost(&scan, caller);
        scan.is_slot_damaged = !is_plausible(callee, caller);
        known = step_by_certain_row(walker, callee, caller);
        scan.is_slot_certain = known.outcome <= STEP_ENDS_AT_ZERO;
    }
    if (scan.is_slot_damaged && walker->is_on_trial)
        return STEP(NO_ANSWER);
    uint64_t start = scan.is_slot_certain ? scan.slot : callee->frame.sp;
    uint64_t end =
        start + (known.outcome == STEP_ENDS_AT_ZERO ? ZERO_SCAN_DISTANCE : SCAN_DISTANCE);
    if (is_caller_lost(&scan) && search(&scan, start, end, accept_exact_fit, caller))
        return STEP(FOUND);
    if (!search(&scan, start, end, accept, caller))
        return STEP(NO_ANSWER);
    struct frame_state exact;
    if (scan.is_slot_damaged && !scan.is_slot_certain && caller->frame.follows_gap &&
        search(&scan, scan.slot, end, accept_exact_fit, &exact))
        *caller = exact;
    return STEP(FOUND);
}
