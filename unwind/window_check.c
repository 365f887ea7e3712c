#include "unwind/window_check.h"

#include "unwind/evidence.h"

/* A flush by the kernel includes the current window, which nothing else writes out. */
static bool is_flushed(struct walker *walker, const struct frame_state *top) {
    const struct arch *arch = walker->arch;
    for (int i = 0; i < arch->window.count; i++) {
        uint64_t saved;
        uint64_t live;
        if (!registers_get(&top->registers, arch->window.first_slot + i, &live) ||
            !reader_word(walker->memory, top->frame.sp + (uint64_t)i * arch->format.word_size,
                         arch->format, &saved) ||
            saved != live)
            return false;
    }
    return true;
}

struct window_check window_check_begin(struct walker *walker, const struct frame_state *top) {
    if (is_flushed(walker, top))
        return (struct window_check){0};
    return (struct window_check){walker->arch->window.depth,
                                 top->registers.values[walker->arch->fp_slot]};
}

/* A stale window is that of some other function, which shows in the size of its frame. */
static bool has_its_size(struct walker *walker, const struct frame_state *callee,
                         const struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct analysis *analysis = state_analysis(walker, callee);
    for (size_t i = 0; i < analysis->count; i++) {
        const struct cfi_rule *cfa = &analysis->candidates[i].row->cfa;
        if (cfa->base == arch->registers[arch->sp_slot].column)
            return callee->registers.values[arch->sp_slot] + (uint64_t)cfa->offset ==
                   caller->frame.sp;
    }
    return true;
}

bool window_check_step(struct window_check *check, struct walker *walker, struct step step,
                       const struct frame_state *callee, struct frame_state *caller) {
    bool is_at_fp =
        step.outcome == STEP_FOUND && caller->registers.values[walker->arch->sp_slot] ==
                                          callee->registers.values[walker->arch->fp_slot];
    /* A trampoline has no window of its own, and a function that was interrupted may have none. */
    bool keeps_window = step.outcome == STEP_FOUND && (caller->frame.method == METHOD_SIGNAL ||
                                                       (!callee->frame.is_after_call && !is_at_fp));
    if (keeps_window || step.outcome == STEP_OUTERMOST || walker->memory->has_missed ||
        callee->registers.values[walker->arch->fp_slot] == check->live_fp)
        return true;
    check->doubtful_count--;
    if (step.outcome != STEP_FOUND || !is_at_fp || !is_plausible(callee, caller) ||
        !has_its_size(walker, callee, caller) ||
        call_fit(walker, callee, caller, true, NULL) < FIT_MAYBE)
        return false;
    caller->frame.method = METHOD_FRAME_CHAIN;
    return true;
}
