#include "unwind/strategy.h"

struct step step_by_frame_chain(const struct walk_subject *subject,
                                const struct frame_state *callee, struct frame_state *caller) {
    const struct arch *arch = subject->arch;
    const struct frame_chain_layout *layout = &arch->frame_chain;
    uint64_t frame_pointer;
    if (!registers_get(&callee->registers, arch->fp_slot, &frame_pointer))
        return (struct step){.outcome = STEP_LACKS_REGISTER};
    uint64_t link;
    uint64_t pc;
    if (frame_pointer < callee->frame.sp || frame_pointer % arch->format.word_size != 0 ||
        !reader_word(subject->memory, frame_pointer + layout->link_offset, arch->format, &link) ||
        !reader_word(subject->memory, frame_pointer + layout->return_offset, arch->format, &pc) ||
        !address_map_find(subject->map, pc - 1))
        return (struct step){.outcome = STEP_NO_ANSWER};
    caller->registers.known = 0;
    registers_set(&caller->registers, arch->pc_slot, pc);
    registers_set(&caller->registers, arch->sp_slot, frame_pointer + layout->caller_sp_offset);
    registers_set(&caller->registers, arch->fp_slot, link);
    caller->frame.method = METHOD_FRAME_CHAIN;
    caller->frame.is_after_call = true;
    return (struct step){.outcome = STEP_FOUND};
}
