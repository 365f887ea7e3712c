/* A signal trampoline: code that runs straight into sigreturn. Its tables, if it has any, come
 * second, because on several architectures they say only that it is one. */
#include "unwind/strategy.h"

enum {
    MAX_SIGNAL_FRAME_SIZE = 16 << 10
};

static struct step step_by_layout(struct walker *walker, const struct signal_frame_layout *layout,
                                  int64_t sp_offset, const struct frame_state *callee,
                                  struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    uint64_t first = callee->frame.sp + (uint64_t)(sp_offset + layout->offset);
    if (layout->is_indirect && !reader_word(walker->memory, first, arch->format, &first))
        return (struct step){STEP_UNREADABLE, first};
    if (first - callee->frame.sp > MAX_SIGNAL_FRAME_SIZE)
        return STEP(NO_ANSWER);
    struct cfi_row row = {
        .cfa = {CFI_REGISTER_PLUS, .base = arch->registers[arch->sp_slot].column,
                .offset = (int64_t)(first - callee->frame.sp) + arch->calls.stack_bias},
        .source = CFI_SOURCE_SIGNAL,
        .return_column = arch->registers[arch->pc_slot].column,
        .signal_frame = true,
    };
    for (size_t i = 0; i < layout->slot_count; i++) {
        if (layout->slots[i] != NO_SLOT)
            cfi_row_set(&row,
                        (struct cfi_rule){CFI_AT_CFA, arch->registers[layout->slots[i]].column,
                                          .offset = (int64_t)i * arch->format.word_size});
    }
    return step_by_row(walker, &row, METHOD_SIGNAL, callee, caller);
}

/* qemu leaves its vDSO out of a core. That calls nothing, so what returns to it is a signal
 * handler. The layout is the one that has the interrupted code's pc and sp where it should. */
static struct step step_by_fitting_layout(struct walker *walker, const struct frame_state *callee,
                                          struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    for (size_t i = 0; i < arch->signal_frame_count; i++) {
        const struct signal_frame_layout *layout = &arch->signal_frames[i];
        struct step step = step_by_layout(walker, layout, layout->popped_size, callee, caller);
        if (step.outcome == STEP_FOUND && caller->frame.mapping &&
            caller->frame.mapping->region.is_code &&
            reader_word(walker->memory, caller->frame.sp, arch->format, &(uint64_t){0}))
            return step;
    }
    return STEP(NO_ANSWER);
}

struct step step_by_signal_frame(struct walker *walker, const struct frame_state *callee,
                                 struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct frame *frame = &callee->frame;
    if (frame->is_after_call && frame->mapping && frame->mapping->region.is_missing_vdso)
        return step_by_fitting_layout(walker, callee, caller);
    if (callee->site ? callee->site->syscall.number == NO_SYSCALL : !callee->is_stray_trampoline)
        return STEP(NO_ANSWER);
    struct syscall_ahead syscall = callee->site ? callee->site->syscall : callee->stray_syscall;
    uint64_t number = (uint64_t)syscall.number;
    if (syscall.number == SYSCALL_IN_REGISTER)
        registers_get(&callee->registers, arch->syscalls.number_slot, &number);
    struct step step = STEP(NO_ANSWER);
    for (size_t i = 0; i < arch->signal_frame_count && step.outcome == STEP_NO_ANSWER; i++) {
        if (arch->signal_frames[i].return_syscall == (int64_t)number)
            step =
                step_by_layout(walker, &arch->signal_frames[i], syscall.sp_offset, callee, caller);
    }
    return step;
}
