#include "unwind/walk.h"

#include "support/address_table.h"
#include "unwind/window_check.h"

enum {
    SEARCH_BUDGET = 1 << 20
};

struct walk {
    struct walker walker;
    const struct walk_options *options;
    struct stack *stack;
    size_t room; /* For frames, excluded or not. */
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

static enum end_reason end_of(struct step step) {
    switch (step.outcome) {
    case STEP_OUTERMOST:
    case STEP_ENDS_AT_ZERO:
        return END_OUTERMOST;
    case STEP_UNREADABLE:
        return END_UNREADABLE;
    default:
        return END_NO_RULE;
    }
}

static enum end_reason run(struct walk *walk, const struct registers *registers) {
    struct stack *stack = walk->stack;
    struct frame_state states[2] = {{.registers = *registers}};
    state_locate(&walk->walker, &states[0], METHOD_CONTEXT, false);
    /* After a scan, which recovers no registers, those at the start make no difference. */
    bool *lacked_register = &stack->lacked_register;
    struct window_check windows = window_check_begin(&walk->walker, &states[0]);
    for (;;) {
        struct frame_state *callee = &states[stack->count % 2];
        struct frame_state *caller = &states[1 - stack->count % 2];
        if (walk->kept_count == walk->options->max_frames || stack->count == walk->room)
            return END_LIMIT;
        append(walk, callee);
        struct step step =
            step_to_caller(&walk->walker, walk->options->methods, callee, caller, lacked_register);
        stack->unreadable_address = step.unreadable_address;
        if (windows.doubtful_count > 0 &&
            !window_check_step(&windows, &walk->walker, step, callee, caller))
            return END_UNFLUSHED;
        if (step.outcome != STEP_FOUND)
            return end_of(step);
        if (caller->frame.method == METHOD_SCAN)
            lacked_register = NULL;
        if (caller->frame.method == METHOD_SIGNAL) {
            /* The kernel made this return address, and no call stands before it. */
            stack->frames[stack->count - 1].is_trampoline = true;
            stack->frames[stack->count - 1].is_after_call = false;
        }
        if (was_seen(walk, &caller->frame))
            return END_CYCLE;
    }
}

void walk_stack_within(const struct walk_subject *subject, const struct walk_options *options,
                       const struct registers *registers, struct stack *stack, size_t *room) {
    stack_deinit(stack);
    struct walk walk = {{subject->arch, subject->map, subject->memory, SEARCH_BUDGET},
                        options,
                        stack,
                        MIN(*room, WALK_MAX_FRAMES)};
    stack->end = run(&walk, registers);
    address_table_deinit(&walk.seen);
    *room -= stack->count;
}

void walk_stack(const struct walk_subject *subject, const struct walk_options *options,
                const struct registers *registers, struct stack *stack) {
    walk_stack_within(subject, options, registers, stack, &(size_t){WALK_MAX_FRAMES});
}
