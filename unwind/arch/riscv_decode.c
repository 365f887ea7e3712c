#include "unwind/arch/riscv.h"

enum opcode {
    LOAD = 0x03,
    WITH_IMMEDIATE = 0x13,
    ADD_UPPER_TO_PC = 0x17,
    WITH_IMMEDIATE_32 = 0x1b,
    STORE = 0x23,
    ATOMIC = 0x2f,
    WITH_REGISTERS = 0x33,
    LOAD_UPPER = 0x37,
    WITH_REGISTERS_32 = 0x3b,
    FLOAT = 0x53,
    BRANCH = 0x63,
    JUMP_THROUGH_REGISTER = 0x67,
    JUMP = 0x6f,
    SYSTEM = 0x73,
};

enum {
    NOP = 0x13,
    SYSTEM_CALL = 0x73,
    BREAKPOINT = 0x100073,
    DOUBLE_WORD = 3,
    SUBTRACT = 0x20,
};

static int slot_of(int number) {
    return number == 0 ? NO_SLOT : number;
}

/* A call that links t0 is one to a routine that saves registers, and has no frame of its own. */
static void link_and_go(struct instruction *out, int link, uint64_t target) {
    go_to(out, link == RV_RA || link == RV_T0 ? FLOW_CALL : FLOW_JUMP, target);
    if (link == RV_T0) {
        out->is_helper_call = out->runs_in_frame = true;
        clobber(out, RV_T0);
    }
}

static void jump_through(const struct arch *arch, struct instruction *out, int link, int base) {
    if (link == RV_RA)
        go_through_register(out, FLOW_CALL);
    else if (base == RV_RA)
        return_through(arch, out, RV_RA);
    else if (link == RV_T1 && base == RV_T3)
        go_to_other_function(out);
    else
        go_through_register(out, FLOW_JUMP);
}

static void decode_far_jump(const struct arch *arch, const struct code_viewer *viewer,
                            uint32_t word, struct instruction *out) {
    int base = bits(word, 19, 15);
    uint32_t before = peek_word(arch, viewer, out->address - 4);
    if (bits(before, 6, 0) == ADD_UPPER_TO_PC && bits(before, 11, 7) == base)
        link_and_go(out, bits(word, 11, 7),
                    out->address - 4 + signed_bits(before, 31, 12) * 4096 +
                        signed_bits(word, 31, 20));
    else
        jump_through(arch, out, bits(word, 11, 7), base);
}

static void decode_control(const struct arch *arch, const struct code_viewer *viewer, uint32_t word,
                           struct instruction *out) {
    int64_t sign = signed_bits(word, 31, 31);
    switch (bits(word, 6, 0)) {
    case JUMP:
        link_and_go(out, bits(word, 11, 7),
                    out->address + sign * (1 << 20) +
                        (bits(word, 19, 12) << 12 | bit(word, 20) << 11 | bits(word, 30, 21) << 1));
        break;
    case BRANCH:
        go_to(out, FLOW_BRANCH,
              out->address + sign * (1 << 12) +
                  (bit(word, 7) << 11 | bits(word, 30, 25) << 5 | bits(word, 11, 8) << 1));
        break;
    case JUMP_THROUGH_REGISTER:
        decode_far_jump(arch, viewer, word, out);
        break;
    case SYSTEM:
        out->enters_kernel = word == SYSTEM_CALL;
        out->flow = word == BREAKPOINT ? FLOW_TRAP : FLOW_NEXT;
        clobber(out, out->enters_kernel ? RV_A0 : slot_of(bits(word, 11, 7)));
        break;
    default:
        break;
    }
}

static void decode_data(uint32_t word, struct instruction *out) {
    enum opcode opcode = bits(word, 6, 0);
    int to = slot_of(bits(word, 11, 7));
    int left = slot_of(bits(word, 19, 15));
    int right = slot_of(bits(word, 24, 20));
    int function = bits(word, 14, 12);
    int variant = bits(word, 31, 25);
    int64_t upper = signed_bits(word, 31, 12) * 4096;
    if (opcode == LOAD_UPPER || opcode == ADD_UPPER_TO_PC)
        emit_set(out, to, NO_SLOT, upper + (opcode == LOAD_UPPER ? 0 : (int64_t)out->address));
    else if ((opcode == WITH_IMMEDIATE || opcode == WITH_IMMEDIATE_32) && function == 0)
        emit_set(out, to, left, signed_bits(word, 31, 20));
    else if (opcode == WITH_REGISTERS && function == 0 && (variant & ~SUBTRACT) == 0)
        emit_indexed(out, EFFECT_SET, to, left, right, variant ? -1 : 1);
    else if (opcode == LOAD && function == DOUBLE_WORD)
        emit_move(out, true, to, left, signed_bits(word, 31, 20));
    else if (opcode == STORE && function == DOUBLE_WORD)
        emit_move(out, false, right, left, signed_bits(word, 31, 25) * 32 + bits(word, 11, 7));
    else if (opcode == LOAD || opcode == WITH_IMMEDIATE || opcode == WITH_IMMEDIATE_32 ||
             opcode == WITH_REGISTERS || opcode == WITH_REGISTERS_32 || opcode == ATOMIC ||
             (opcode == FLOAT && bit(word, 31) && !bit(word, 28)))
        clobber(out, to);
}

/* The three-bit register fields of compressed instructions. */
static int popular(uint32_t half, int low) {
    return RV_FP + bits(half, low + 2, low);
}

static void decode_quadrant_0(uint32_t half, struct instruction *out) {
    int function = bits(half, 15, 13);
    if (function == 0)
        emit_set(out, popular(half, 2), RV_SP,
                 bits(half, 10, 7) << 6 | bits(half, 12, 11) << 4 | bit(half, 5) << 3 |
                     bit(half, 6) << 2);
    else if (function == 2)
        clobber(out, popular(half, 2));
    else if (function == 3 || function == 7)
        emit_move(out, function == 3, popular(half, 2), popular(half, 7),
                  bits(half, 6, 5) << 6 | bits(half, 12, 10) << 3);
}

static void decode_quadrant_1(uint32_t half, struct instruction *out) {
    int function = bits(half, 15, 13);
    int to = slot_of(bits(half, 11, 7));
    int64_t sign = signed_bits(half, 12, 12);
    int64_t small = sign * 32 + bits(half, 6, 2);
    if (function <= 2)
        emit_set(out, to, function == 2 ? NO_SLOT : to, small);
    else if (function == 3 && to == RV_SP)
        emit_set(out, to, to,
                 sign * 512 + (bits(half, 4, 3) << 7 | bit(half, 5) << 6 | bit(half, 2) << 5 |
                               bit(half, 6) << 4));
    else if (function == 3)
        emit_set(out, to, NO_SLOT, small * 4096);
    else if (function == 4)
        clobber(out, popular(half, 7));
    else if (function == 5)
        go_to(out, FLOW_JUMP,
              out->address + sign * 2048 +
                  (bit(half, 8) << 10 | bits(half, 10, 9) << 8 | bit(half, 6) << 7 |
                   bit(half, 7) << 6 | bit(half, 2) << 5 | bit(half, 11) << 4 |
                   bits(half, 5, 3) << 1));
    else
        go_to(out, FLOW_BRANCH,
              out->address + sign * 256 +
                  (bits(half, 6, 5) << 6 | bit(half, 2) << 5 | bits(half, 11, 10) << 3 |
                   bits(half, 4, 3) << 1));
}

static void decode_quadrant_2(const struct arch *arch, uint32_t half, struct instruction *out) {
    int function = bits(half, 15, 13);
    int first = slot_of(bits(half, 11, 7));
    int second = slot_of(bits(half, 6, 2));
    if (function == 0 && !bit(half, 12) && bits(half, 6, 2) <= 6) /* A small shift. */
        emit_indexed(out, EFFECT_SET, first, NO_SLOT, first, 1 << bits(half, 6, 2));
    else if (function == 0 || function == 2)
        clobber(out, first);
    else if (function == 3)
        emit_move(out, true, first, RV_SP,
                  bits(half, 4, 2) << 6 | bit(half, 12) << 5 | bits(half, 6, 5) << 3);
    else if (function == 7)
        emit_move(out, false, second, RV_SP, bits(half, 9, 7) << 6 | bits(half, 12, 10) << 3);
    else if (function == 4 && second != NO_SLOT && bit(half, 12))
        emit_indexed(out, EFFECT_SET, first, first, second, 1);
    else if (function == 4 && second != NO_SLOT)
        emit_set(out, first, second, 0);
    else if (function == 4 && first != NO_SLOT)
        jump_through(arch, out, bit(half, 12) ? RV_RA : NO_SLOT, first);
    else if (function == 4)
        out->flow = FLOW_TRAP;
}

bool riscv_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                  struct instruction *out) {
    uint32_t word;
    *out = (struct instruction){address, 2};
    if (!fetch(viewer, address, 2, false, &word) || address % 2)
        return false;
    out->is_padding = word <= 1;
    if (word == 0) {
        out->flow = FLOW_TRAP;
    } else if (word % 4 == 0) {
        decode_quadrant_0(word, out);
    } else if (word % 4 == 1) {
        decode_quadrant_1(word, out);
    } else if (word % 4 == 2) {
        decode_quadrant_2(arch, word, out);
    } else {
        out->size = 4;
        if (!fetch(viewer, address, 4, false, &word))
            return false;
        out->is_padding = word == NOP;
        if (bits(word, 6, 5) == 3)
            decode_control(arch, viewer, word, out);
        else
            decode_data(word, out);
    }
    return true;
}
