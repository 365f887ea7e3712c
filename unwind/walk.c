#include "unwind/walk.h"

#include "support/address_table.h"
#include "unwind/strategy.h"

/* Tried in this order, afresh for each frame. */
static const struct {
    strategy *step;
    unsigned methods;
} strategies[] = {
    {step_by_tables, METHOD_BIT(METHOD_SIGNAL) | METHOD_BIT(METHOD_CFI)},
    {step_by_frame_chain, METHOD_BIT(METHOD_FRAME_CHAIN)},
};

struct walk {
    const struct walk_subject *subject;
    const struct walk_options *options;
    struct stack *stack;
    size_t kept_count;
    uint64_t highest_sp;
    struct address_table seen; /* Holds the first `seen_count` frames. */
    size_t seen_count;
};

void stack_deinit(struct stack *stack) {
    g_free(stack->frames);
    g_free(stack->registers);
    *stack = (struct stack){0};
}

static bool is_excluded(const struct walk_options *options, const struct frame *frame) {
    const struct mapping *mapping = frame->mapping;
    for (size_t i = 0; i < options->exclusion_count; i++) {
        const struct exclusion *exclusion = &options->exclusions[i];
        if (!exclusion->module) {
            if (frame_address(frame) >= exclusion->start && frame_address(frame) < exclusion->end)
                return true;
        } else if (mapping && mapping->module &&
                   (strcmp(exclusion->module, mapping->module_name) == 0 ||
                    strcmp(exclusion->module, mapping->module_path) == 0)) {
            return true;
        }
    }
    return false;
}

static void append(struct walk *walk, const struct frame_state *state) {
    struct stack *stack = walk->stack;
    if (stack->count == stack->capacity) {
        stack->capacity = MAX(48, stack->capacity * 2);
        stack->frames = g_renew(struct frame, stack->frames, stack->capacity);
        if (walk->options->keeps_registers)
            stack->registers = g_renew(struct registers, stack->registers, stack->capacity);
    }
    if (stack->registers)
        stack->registers[stack->count] = state->registers;
    struct frame *frame = &stack->frames[stack->count++];
    *frame = state->frame;
    frame->is_excluded = is_excluded(walk->options, frame);
    walk->kept_count += !frame->is_excluded;
    walk->highest_sp = MAX(walk->highest_sp, frame->sp);
}

static uint64_t frame_key(const struct frame *frame) {
    return frame->sp ^ frame->pc * UINT64_C(0xd6e8feb86659fd93);
}

/* A frame above all earlier ones is new, which settles nearly every case. But a signal stack or a
 * fiber's may lie anywhere, so going down is not a cycle in itself. */
static bool was_seen(struct walk *walk, const struct frame *frame) {
    if (frame->sp > walk->highest_sp)
        return false;
    for (; walk->seen_count < walk->stack->count; walk->seen_count++)
        address_table_put(&walk->seen, frame_key(&walk->stack->frames[walk->seen_count]), walk);
    return address_table_get(&walk->seen, frame_key(frame)) != NULL;
}

static void locate(const struct walk_subject *subject, struct frame_state *state) {
    state->frame.pc = state->registers.values[subject->arch->pc_slot];
    state->frame.sp = state->registers.values[subject->arch->sp_slot];
    state->frame.mapping = address_map_find(subject->map, frame_address(&state->frame));
}

static struct step find_caller(struct walk *walk, const struct frame_state *callee,
                               struct frame_state *caller) {
    for (size_t i = 0; i < G_N_ELEMENTS(strategies); i++) {
        if (!(strategies[i].methods & walk->options->methods))
            continue;
        caller->frame = (struct frame){0};
        struct step step = strategies[i].step(walk->subject, callee, caller);
        walk->stack->lacked_register |= step.outcome == STEP_LACKS_REGISTER;
        if (step.outcome == STEP_OUTERMOST || step.outcome == STEP_UNREADABLE)
            return step;
        if (step.outcome != STEP_FOUND ||
            !(METHOD_BIT(caller->frame.method) & walk->options->methods))
            continue;
        locate(walk->subject, caller);
        if (!caller->frame.is_after_call || caller->frame.mapping)
            return step;
        if (caller->frame.pc == 0)
            return (struct step){.outcome = STEP_OUTERMOST};
    }
    return (struct step){.outcome = STEP_NO_ANSWER};
}

static enum end_reason run(struct walk *walk, const struct registers *registers) {
    struct stack *stack = walk->stack;
    struct frame_state states[2] = {{.frame.method = METHOD_CONTEXT, .registers = *registers}};
    locate(walk->subject, &states[0]);
    for (;;) {
        struct frame_state *callee = &states[stack->count % 2];
        struct frame_state *caller = &states[1 - stack->count % 2];
        if (walk->kept_count == walk->options->max_frames || stack->count == WALK_MAX_FRAMES)
            return END_LIMIT;
        append(walk, callee);
        struct step step = find_caller(walk, callee, caller);
        stack->unreadable_address = step.unreadable_address;
        if (step.outcome != STEP_FOUND)
            return step.outcome == STEP_OUTERMOST    ? END_OUTERMOST
                   : step.outcome == STEP_UNREADABLE ? END_UNREADABLE
                                                     : END_NO_RULE;
        if (caller->frame.method == METHOD_SIGNAL) {
            /* The kernel made this return address, and no call stands before it. */
            stack->frames[stack->count - 1].is_trampoline = true;
            stack->frames[stack->count - 1].is_after_call = false;
        }
        if (was_seen(walk, &caller->frame))
            return END_CYCLE;
    }
}

void walk_stack(const struct walk_subject *subject, const struct walk_options *options,
                const struct registers *registers, struct stack *stack) {
    stack_deinit(stack);
    struct walk walk = {.subject = subject, .options = options, .stack = stack};
    stack->end = run(&walk, registers);
    address_table_deinit(&walk.seen);
}
