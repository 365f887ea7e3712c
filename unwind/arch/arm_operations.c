#include "unwind/arch/arm.h"

void arm_write(const struct arm_decoding *decoding, int to) {
    if (to == ARM_PC)
        go_through_register(decoding->out, FLOW_JUMP);
    else
        clobber(decoding->out, to);
}

void arm_add(const struct arm_decoding *decoding, int to, int from, int64_t amount) {
    if (to == ARM_PC && amount == 0 && from != NO_SLOT)
        arm_branch_exchange(decoding, from, false);
    else if (to == ARM_PC)
        arm_write(decoding, to);
    else if (from == ARM_PC)
        emit_set(decoding->out, to, NO_SLOT, (int64_t)decoding->pc + amount);
    else
        emit_set(decoding->out, to, from, amount);
}

void arm_add_register(const struct arm_decoding *decoding, int to, int from, int index, int sign) {
    if (to == ARM_PC || from == ARM_PC || index == ARM_PC)
        arm_write(decoding, to);
    else
        emit_indexed(decoding->out, EFFECT_SET, to, from, index, sign);
}

static void write_back(const struct arm_decoding *decoding, struct arm_access access) {
    if (access.writes_back && access.base != ARM_PC)
        emit_set(decoding->out, access.base, access.base, access.offset);
}

void arm_move(const struct arm_decoding *decoding, struct arm_access access, int slot) {
    struct instruction *out = decoding->out;
    uint32_t literal;
    if (access.base != ARM_PC)
        emit_move(out, access.is_load, slot, access.base,
                  access.is_indexed_after ? 0 : access.offset);
    else if (access.is_load &&
             fetch(decoding->viewer, decoding->pc + access.offset, 4, false, &literal))
        emit_set(out, slot, NO_SLOT, (int32_t)literal);
    write_back(decoding, access);
    if (slot == ARM_PC && access.is_load && access.base == ARM_SP)
        return_through(decoding->arch, out, ARM_PC);
    else if (slot == ARM_PC && access.is_load)
        go_to_other_function(out);
}

void arm_move_pair(const struct arm_decoding *decoding, struct arm_access access, int first,
                   int second) {
    emit_pair(decoding->out, access.is_load, first, second, access.base,
              access.is_indexed_after ? 0 : access.offset, 4);
    write_back(decoding, access);
}

void arm_move_many(const struct arm_decoding *decoding, uint32_t word) {
    uint32_t slots = bits(word, 15, 0);
    int64_t size = INT64_C(4) * __builtin_popcount(slots);
    bool goes_up = bit(word, 23);
    struct arm_access access = {bit(word, 20), bits(word, 19, 16), goes_up ? size : -size,
                                .writes_back = bit(word, 21)};
    int64_t lowest = (goes_up ? 0 : -size) + (bit(word, 24) == goes_up ? 4 : 0);
    emit_many(decoding->out, access.is_load, slots, access.base, lowest);
    write_back(decoding, access);
    if (access.is_load && bit(slots, ARM_PC))
        return_through(decoding->arch, decoding->out, ARM_PC);
}

void arm_coprocessor(const struct arm_decoding *decoding, uint32_t word) {
    int64_t size = INT64_C(4) * bits(word, 7, 0);
    int to = bits(word, 15, 12);
    if (bits(word, 27, 20) == 0xc5) { /* Two registers from it. */
        clobber(decoding->out, to);
        clobber(decoding->out, bits(word, 19, 16));
    } else if (bits(word, 27, 25) == 6) { /* vpush and its like */
        write_back(decoding, (struct arm_access){.base = bits(word, 19, 16),
                                                 .offset = bit(word, 23) ? size : -size,
                                                 .writes_back = bit(word, 21)});
    } else if (bits(word, 27, 24) == 0xe && bit(word, 20) && bit(word, 4) && to != ARM_PC) {
        clobber(decoding->out, to);
    }
}

void arm_move_half(const struct arm_decoding *decoding, int to, bool is_top, uint32_t half) {
    if (is_top)
        emit_simple(decoding->out, EFFECT_XOR, to, to, (int32_t)(half << 16));
    else
        emit_set(decoding->out, to, NO_SLOT, half);
}

void arm_branch_exchange(const struct arm_decoding *decoding, int target, bool links) {
    struct instruction *out = decoding->out;
    if (links)
        go_through_register(out, FLOW_CALL);
    else if (target == ARM_LR)
        return_through(decoding->arch, out, ARM_LR);
    else if (target == ARM_PC)
        go_to(out, FLOW_JUMP, decoding->pc);
    else if (target == ARM_IP)
        go_to_other_function(out);
    else
        go_through_register(out, FLOW_JUMP);
}

void arm_enter_kernel(const struct arm_decoding *decoding) {
    decoding->out->enters_kernel = true;
    clobber(decoding->out, 0);
}
