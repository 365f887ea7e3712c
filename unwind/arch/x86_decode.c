#include "unwind/arch/x86_decoding.h"

const uint8_t x86_call_sizes[] = {5, 2, 3, 6, 7, 4, 8, 0};

bool x86_decode_raw(struct x86_decoding *decoding, uint64_t address) {
    bool is_wide = decoding->word == 8;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    struct bytes code = decoding->viewer->view(decoding->viewer, address);
    return code.size > 0 &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoding->raw,
                                               decoding->operands));
}

static bool push(struct x86_decoding *decoding, int slot) {
    int size = decoding->raw.operand_width / 8;
    add_effect(decoding, (struct effect){EFFECT_STORE, slot, decoding->arch->sp_slot, -size});
    return move_sp(decoding, -size);
}

static bool pop(struct x86_decoding *decoding, int slot) {
    if (slot != NO_SLOT)
        add_effect(decoding, (struct effect){EFFECT_LOAD, slot, decoding->arch->sp_slot, 0});
    return slot == decoding->arch->sp_slot || move_sp(decoding, decoding->raw.operand_width / 8);
}

static bool describe_move(struct x86_decoding *decoding) {
    const ZydisDecodedOperand *operands = decoding->operands;
    int to = register_operand(decoding, 0, true);
    int from = register_operand(decoding, 1, true);
    if (to != NO_SLOT && from != NO_SLOT)
        return add_effect(decoding, (struct effect){EFFECT_SET, to, from, 0});
    if (to != NO_SLOT && memory_operand(decoding, 1) != NO_SLOT)
        return add_effect(decoding, (struct effect){EFFECT_LOAD, to, memory_operand(decoding, 1),
                                                    operands[1].mem.disp.value});
    if (from != NO_SLOT && memory_operand(decoding, 0) != NO_SLOT)
        return add_effect(decoding, (struct effect){EFFECT_STORE, from, memory_operand(decoding, 0),
                                                    operands[0].mem.disp.value});
    /* Constants matter only as sizes and system call numbers, and musl sets one with `mov al`. */
    to = register_operand(decoding, 0, false);
    return to != NO_SLOT && is_immediate(decoding, 1) &&
           add_effect(decoding, (struct effect){EFFECT_SET, to, NO_SLOT, operands[1].imm.value.s});
}

static bool describe_arithmetic(struct x86_decoding *decoding) {
    ZydisMnemonic mnemonic = decoding->raw.mnemonic;
    int left = register_operand(decoding, 0, true);
    int right = register_operand(decoding, 1, true);
    if (left == NO_SLOT)
        return false;
    if (mnemonic == ZYDIS_MNEMONIC_LEA) {
        int base = memory_operand(decoding, 1);
        int64_t offset = decoding->operands[1].mem.disp.value;
        decoding->out->is_padding =
            decoding->operands[1].mem.base == decoding->operands[0].reg.value && base != NO_SLOT &&
            offset == 0;
        return base != NO_SLOT &&
               add_effect(decoding, (struct effect){EFFECT_SET, left, base, offset});
    }
    if (is_immediate(decoding, 1)) {
        int64_t amount = decoding->operands[1].imm.value.s;
        return add_effect(decoding,
                          (struct effect){EFFECT_SET, left, left,
                                          mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount});
    }
    return mnemonic == ZYDIS_MNEMONIC_SUB && right != NO_SLOT &&
           add_effect(decoding,
                      (struct effect){EFFECT_SET, left, left, .index = right, .index_scale = -1});
}

/* False if all that can be said is which registers it writes. */
static bool describe_data(struct x86_decoding *decoding) {
    const struct arch *arch = decoding->arch;
    int all_size = 8 * decoding->word;
    switch (decoding->raw.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return describe_move(decoding);
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return describe_arithmetic(decoding);
    case ZYDIS_MNEMONIC_PUSH:
        return push(decoding, register_operand(decoding, 0, true));
    case ZYDIS_MNEMONIC_POP:
        return pop(decoding, register_operand(decoding, 0, true));
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(decoding, NO_SLOT);
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return pop(decoding, NO_SLOT);
    case ZYDIS_MNEMONIC_PUSHAD:
        return move_sp(decoding, -all_size);
    case ZYDIS_MNEMONIC_POPAD:
        decoding->out->clobbered_slots = (SLOT_BIT(arch->pc_slot) - 1) & ~SLOT_BIT(arch->sp_slot);
        return move_sp(decoding, all_size);
    case ZYDIS_MNEMONIC_ENTER:
        add_effect(decoding,
                   (struct effect){EFFECT_STORE, arch->fp_slot, arch->sp_slot, -decoding->word});
        add_effect(decoding,
                   (struct effect){EFFECT_SET, arch->fp_slot, arch->sp_slot, -decoding->word});
        return move_sp(decoding, -decoding->word - (int64_t)decoding->operands[0].imm.value.u);
    case ZYDIS_MNEMONIC_LEAVE:
        add_effect(decoding, (struct effect){EFFECT_SET, arch->sp_slot, arch->fp_slot, 0});
        return pop(decoding, arch->fp_slot);
    case ZYDIS_MNEMONIC_NOP:
        return decoding->out->is_padding = true;
    default:
        return false;
    }
}

bool x86_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                struct instruction *instruction) {
    struct x86_decoding decoding;
    decoding.arch = arch;
    decoding.viewer = viewer;
    decoding.out = instruction;
    decoding.word = arch->format.word_size;
    if (!x86_decode_raw(&decoding, address))
        return false;
    *instruction = (struct instruction){.address = address, .size = decoding.raw.length};
    static const uint8_t filler[] = {0, 0}; /* Zeros fill gaps in code. */
    if (decoding.raw.opcode == 0 && code_is(&decoding, address, filler, sizeof filler)) {
        *instruction =
            (struct instruction){address, .size = 1, .flow = FLOW_TRAP, .is_padding = true};
        return true;
    }
    if (x86_describe_flow(&decoding) || describe_data(&decoding))
        return true;
    for (size_t i = 0; i < decoding.raw.operand_count; i++) {
        int slot = register_operand(&decoding, i, false);
        if (slot != NO_SLOT && (decoding.operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            instruction->clobbered_slots |= SLOT_BIT(slot);
    }
    return true;
}
