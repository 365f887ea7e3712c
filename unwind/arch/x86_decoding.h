/* One instruction as Zydis gives it, and the means to describe it. x86_decode.c describes what it
 * does to data, and x86_flow.c where it goes. */
#pragma once

#include "unwind/arch/x86.h"

#include <Zydis/Zydis.h>

struct x86_decoding {
    const struct arch *arch;
    const struct code_viewer *viewer;
    ZydisDecodedInstruction raw;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction *out;
    int word;
};

/* Fills in `raw` and `operands`. False if the bytes are no instruction. */
bool x86_decode_raw(struct x86_decoding *decoding, uint64_t address);

/* False if control just goes on to the next instruction. */
bool x86_describe_flow(struct x86_decoding *decoding);

/* `number` is as the instruction encodes it. DWARF has them in another order on x86-64. */
static inline int slot_of_number(const struct x86_decoding *decoding, int number) {
    static const int8_t wide_slots[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return decoding->word == 8 && number < 8 ? wide_slots[number] : number;
}

/* The slot of the general register that holds `name`, or NO_SLOT. */
static inline int slot_of(const struct x86_decoding *decoding, ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return NO_SLOT;
    return slot_of_number(decoding, (int)whole - ZYDIS_REGISTER_RAX);
}

static inline int register_operand(const struct x86_decoding *decoding, size_t index,
                                   bool must_be_whole) {
    const ZydisDecodedOperand *operand = &decoding->operands[index];
    bool fits = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                (!must_be_whole || operand->size == decoding->word * 8);
    return fits ? slot_of(decoding, operand->reg.value) : NO_SLOT;
}

/* The base of an operand of the form [base + displacement], or NO_SLOT. */
static inline int memory_operand(const struct x86_decoding *decoding, size_t index) {
    const ZydisDecodedOperand *operand = &decoding->operands[index];
    bool fits =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
        operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS;
    return fits ? slot_of(decoding, operand->mem.base) : NO_SLOT;
}

static inline bool is_immediate(const struct x86_decoding *decoding, size_t index) {
    return decoding->operands[index].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

/* Returns true, so that a rule can end with it. */
static inline bool add_effect(struct x86_decoding *decoding, struct effect effect) {
    decoding->out->effects[decoding->out->effect_count++] = effect;
    return true;
}

static inline bool move_sp(struct x86_decoding *decoding, int64_t distance) {
    int sp = decoding->arch->sp_slot;
    return add_effect(decoding, (struct effect){EFFECT_SET, sp, sp, distance});
}

static inline bool code_is(const struct x86_decoding *decoding, uint64_t address,
                           const uint8_t *pattern, size_t size) {
    struct bytes code = decoding->viewer->view(decoding->viewer, address);
    return code.size >= size && memcmp(code.data, pattern, size) == 0;
}
