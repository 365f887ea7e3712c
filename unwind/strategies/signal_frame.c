/* A signal trampoline that no table describes: code that runs straight into sigreturn. */
#include "unwind/strategy.h"

struct step step_by_signal_frame(struct walker *walker, const struct frame_state *callee,
                                 struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct site *site = callee->site;
    if (!site || site->syscall_number == NO_SYSCALL ||
        (site->table_row && site->table_row->signal_frame))
        return STEP(NO_ANSWER);
    uint64_t number = (uint64_t)site->syscall_number;
    if (site->syscall_number == SYSCALL_IN_REGISTER)
        registers_get(&callee->registers, arch->syscalls.number_slot, &number);
    const struct signal_frame_layout *layout = signal_frame_of(arch, (int64_t)number);
    if (!layout)
        return STEP(NO_ANSWER);

    struct cfi_row row = {
        .cfa = {CFI_REGISTER_PLUS, .base = arch->registers[arch->sp_slot].column,
                .offset = site->syscall_sp_offset},
        .source = CFI_SOURCE_SIGNAL,
        .return_column = arch->registers[arch->pc_slot].column,
        .signal_frame = true,
    };
    for (size_t i = 0; i < layout->slot_count; i++) {
        if (layout->slots[i] != NO_SLOT)
            cfi_row_set(&row, (struct cfi_rule){
                                  CFI_AT_CFA, arch->registers[layout->slots[i]].column,
                                  .offset = layout->offset + (int64_t)i * arch->format.word_size});
    }
    return step_by_row(walker, &row, METHOD_SIGNAL, callee, caller);
}
