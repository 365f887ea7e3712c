#include "unwind/evidence.h"

#include "unwind/analysis/function_map.h"

enum {
    MAX_FUNCTION_SIZE = 128 << 10,
    START_UP_FRAMES = 3, /* The C library calls main and a thread's function through pointers. */
    TRIAL_DISTANCE = 256 << 10,
};

/* A call that is being bound goes to the loader, though its slot may already name the function. */
static bool is_in_loader(const struct frame_state *state) {
    const struct elf_image *image = state->frame.mapping->image;
    return image && image->type == ET_DYN && !elf_image_dynamic(image, DT_NEEDED);
}

/* The runtime address that the caller's call goes to, or 0. */
static uint64_t find_target(struct walker *walker, const struct frame_state *caller,
                            bool follows_slots) {
    const struct site *site = caller->site;
    if (!site)
        return 0;
    struct code code = state_code(walker, caller);
    uint64_t target = code.bias + site->target;
    if (site->target_kind == TARGET_DIRECT)
        return target;
    bool is_known =
        site->target_kind == TARGET_SLOT && site->target && follows_slots &&
        reader_word(address_map_memory(walker->map), target, walker->arch->format, &target);
    if (!is_known)
        return 0;
    /* A variable that holds a function's address may have changed since the call. The GOT has not.
     */
    const struct elf_image *image = code_image(&code);
    struct plt_target import;
    return image && plt_find_slot_target(image, site->target, &import) && import.name ? target : 0;
}

/* NULL for JIT code, which is patched, and jumps between regions. */
static const struct function_map *map_at(struct walker *walker, uint64_t target,
                                         const struct mapping **mapping) {
    struct mapping *found = target ? address_map_find(walker->map, target) : NULL;
    *mapping = found;
    if (!found || !found->module || code_is_foreign(walker->arch, found))
        return NULL;
    struct code code = code_of(walker->arch, walker->map, found);
    return function_map_of(&code, target - code.bias);
}

bool call_may_go_deeper(struct walker *walker, const struct frame_state *caller, uint64_t size) {
    const struct mapping *mapping;
    const struct function_map *map = map_at(walker, find_target(walker, caller, true), &mapping);
    if (!map || map->has_unknown_tail_call || map->is_partial)
        return true;
    return layout_is_known(&map->body) && (uint64_t)map->body.cfa[CFA_BY_SP].offset <= size;
}

bool call_fills_gap(struct walker *walker, const struct frame_state *lost,
                    struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct mapping *mapping;
    const struct function_map *map = map_at(walker, find_target(walker, caller, true), &mapping);
    struct cfi_row row;
    if (!map || !layout_to_row(&map->body, CFA_BY_SP, arch, &row))
        return false;
    const struct place *saved = &map->body.saved[arch->pc_slot];
    if (lost->frame.sp + (uint64_t)(row.cfa.offset + saved->offset) != caller->return_slot)
        return false;
    struct frame_state found;
    if (step_by_row(walker, &row, METHOD_SCAN, lost, &found).outcome != STEP_FOUND ||
        found.return_slot != caller->return_slot)
        return false;
    *caller = found;
    return true;
}

/* A return to an overwritten address leaves the link register as the function's last call set it.
 */
static enum fit fit_outside_code(struct walker *walker, const struct frame_state *callee,
                                 const struct frame_state *caller) {
    if (!arch_has_link_register(walker->arch) || callee->is_stray_trampoline)
        return FIT_MAYBE;
    const struct mapping *mapping;
    const struct function_map *map = map_at(walker, find_target(walker, caller, true), &mapping);
    return !map || map->has_unknown_tail_call || map->has_computed_jump || map->is_partial
               ? FIT_MAYBE
               : FIT_NO;
}

enum fit call_fit(struct walker *walker, const struct frame_state *callee,
                  const struct frame_state *caller, bool follows_slots, struct layout *layout) {
    if (layout)
        *layout = (struct layout){0};
    if (!callee->site)
        return fit_outside_code(walker, callee, caller);
    uint64_t target = find_target(walker, caller, follows_slots && !is_in_loader(callee));
    const struct cfi_row *row = callee->site->table_row;
    if (row && !layout &&
        callee->frame.mapping->load_bias + (row->function_start | callee->mode) == target &&
        row->source != CFI_SOURCE_EHABI)
        return FIT_YES;
    const struct mapping *mapping;
    const struct function_map *map = map_at(walker, target, &mapping);
    if (!map)
        return FIT_MAYBE;
    bool is_same_code = mapping->module == callee->frame.mapping->module &&
                        mapping->load_bias == callee->frame.mapping->load_bias;
    if (is_same_code && (function_map_find(map, callee->site->instruction_address, layout) ||
                         (row && row->source != CFI_SOURCE_EHABI &&
                          function_map_find(map, row->function_start | callee->mode, NULL))))
        return FIT_YES;
    bool may_be_a_case =
        map->has_computed_jump && is_same_code && callee->frame.pc - target < MAX_FUNCTION_SIZE;
    if (may_be_a_case || map->has_unknown_tail_call || map->is_partial)
        return FIT_MAYBE;
    return map->has_computed_jump ? FIT_UNLIKELY : FIT_NO;
}

static bool ends_as_fiber(struct step step, const struct frame_state *callee) {
    return step.outcome == STEP_ENDS_AT_ZERO ||
           (step.outcome == STEP_OUTERMOST && callee->site && callee->site->base == BASE_OF_FIBER);
}

static enum trial run_trial(struct walker *walker, const struct frame_state *state) {
    struct frame_state states[2] = {*state};
    size_t first_pointer_call = SIZE_MAX - START_UP_FRAMES;
    for (size_t count = 0; walker->search_budget > 0; count++, walker->search_budget--) {
        const struct frame_state *callee = &states[count % 2];
        struct frame_state *caller = &states[1 - count % 2];
        struct step step = step_to_caller(walker, ALL_METHODS, callee, caller, NULL);
        if (ends_as_fiber(step, callee))
            return TRIAL_FIBER_BASE;
        bool is_far = step.outcome == STEP_FOUND && caller->frame.is_after_call && count >= 2 &&
                      caller->frame.sp - state->frame.sp > TRIAL_DISTANCE;
        if (step.outcome == STEP_OUTERMOST || is_far)
            return count > first_pointer_call + START_UP_FRAMES ? TRIAL_BY_POINTER
                                                                : TRIAL_THREAD_BASE;
        if (step.outcome != STEP_FOUND)
            return count == 0 ? TRIAL_BROKEN_AT_ONCE : TRIAL_BROKEN_LATER;
        enum fit fit =
            caller->frame.is_after_call ? call_fit(walker, callee, caller, true, NULL) : FIT_YES;
        if (fit == FIT_NO)
            return TRIAL_MISFIT;
        if (fit != FIT_YES && count < first_pointer_call)
            first_pointer_call = count;
    }
    return TRIAL_BROKEN_AT_ONCE;
}

enum trial try_callers(struct walker *walker, const struct frame_state *state) {
    if (walker->is_on_trial)
        return TRIAL_THREAD_BASE; /* The trial that is under way will find out. */
    walker->is_on_trial = true;
    enum trial outcome = run_trial(walker, state);
    walker->is_on_trial = false;
    return outcome;
}

const struct analysis *state_analysis(struct walker *walker, const struct frame_state *state) {
    static const struct analysis nothing;
    if (!state->site)
        return &nothing;
    struct code code = state_code(walker, state);
    return analysis_of(&code, state->site->instruction_address);
}

struct step step_by_certain_row(struct walker *walker, const struct frame_state *callee,
                                struct frame_state *caller) {
    const struct analysis *analysis = state_analysis(walker, callee);
    struct step step = STEP(NO_ANSWER);
    /* The last is by sp where there is a choice, and a frame pointer can be part of the damage. */
    for (size_t i = analysis->count; i-- > 0 && step.outcome > STEP_ENDS_AT_ZERO;) {
        if (analysis->candidates[i].trust == TRUST_CERTAIN)
            step =
                step_by_row(walker, analysis->candidates[i].row, METHOD_ANALYSIS, callee, caller);
    }
    return step;
}

struct step step_by_likely_row(struct walker *walker, const struct frame_state *callee,
                               struct frame_state *caller) {
    const struct analysis *analysis = state_analysis(walker, callee);
    struct step step = step_by_certain_row(walker, callee, caller);
    for (size_t i = 0; i < analysis->count && step.outcome > STEP_ENDS_AT_ZERO; i++) {
        if (analysis->candidates[i].trust == TRUST_LIKELY)
            step =
                step_by_row(walker, analysis->candidates[i].row, METHOD_ANALYSIS, callee, caller);
    }
    return step;
}
