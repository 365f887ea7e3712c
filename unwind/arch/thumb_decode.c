/* The instruction set of two or four bytes each. All its addresses here are odd. */
#include "unwind/arch/arm.h"

enum {
    NOP = 0xbf00,
    OLD_NOP = 0x46c0,
    MAX_TABLE_SIZE = 4096,
    MAX_CASE_DISTANCE = 1 << 20,
    OR = 2,
    ADD = 8,
    SUBTRACT = 13,
};

#define WIDE_NOP 0xf3af8000

/* What the whole instruction would be in ARM code, less the list of registers. */
#define PUSH 0xe92d0000
#define POP 0xe8bd0000

static uint32_t number_at(const struct arm_decoding *decoding, uint64_t address, size_t size) {
    uint32_t number;
    fetch(decoding->viewer, address & ~UINT64_C(1), size, false, &number);
    return number;
}

static size_t size_of(uint32_t first_half) {
    return first_half >= 0xe800 ? 4 : 2;
}

/* A switch's table follows its jump, and ends where the nearest case starts. Entries of a word are
 * odd distances in bytes; the smaller ones count halves. */
static void take_in_table(const struct arm_decoding *decoding, size_t entry_size) {
    struct instruction *out = decoding->out;
    uint64_t end = out->address - 1 + out->size;
    uint64_t start = entry_size == 4 ? (end + 3) & ~UINT64_C(3) : end;
    struct cursor table =
        cursor_at(decoding->viewer->view(decoding->viewer, start), 0, decoding->arch->format);
    size_t size = 0;
    for (int64_t nearest = MAX_TABLE_SIZE; (int64_t)size < nearest; size += entry_size) {
        int64_t distance = entry_size == 4 ? cursor_signed(&table, 4) - 1
                                           : (int64_t)cursor_unsigned(&table, entry_size) * 2;
        if (table.failed || distance % 2 || llabs(distance) > MAX_CASE_DISTANCE ||
            (distance >= 0 && distance <= (int64_t)size))
            break;
        nearest = distance > 0 ? MIN(nearest, distance) : nearest;
    }
    if (size > 0)
        out->size += start - end + size + size % 2;
}

/* "it" makes the next few instructions conditional. They are decoded as if they were not, and it as
 * a way around them. */
static void decode_if_then(const struct arm_decoding *decoding, uint32_t half) {
    uint64_t end = decoding->out->address + 2;
    for (int count = 4 - __builtin_ctz(half); count > 0; count--)
        end += size_of(number_at(decoding, end, 2));
    decoding->out->skip_target = end;
}

static void decode_miscellaneous(const struct arm_decoding *decoding, uint32_t half) {
    struct instruction *out = decoding->out;
    int kind = bits(half, 11, 8);
    if (kind == 0)
        arm_add(decoding, ARM_SP, ARM_SP, (bit(half, 7) ? INT64_C(-4) : 4) * bits(half, 6, 0));
    else if ((kind & 5) == 1) /* cbz */
        go_to(out, FLOW_BRANCH, out->address + 4 + (bit(half, 9) << 6 | bits(half, 7, 3) << 1));
    else if ((kind & 6) == 4 && bit(half, 11))
        arm_move_many(decoding, POP | bit(half, 8) << ARM_PC | bits(half, 7, 0));
    else if ((kind & 6) == 4)
        arm_move_many(decoding, PUSH | bit(half, 8) << ARM_LR | bits(half, 7, 0));
    else if (kind == 2 || kind == 10)
        clobber(out, bits(half, 2, 0));
    else if (kind == 15 && bits(half, 3, 0) != 0)
        decode_if_then(decoding, half);
}

static void decode_high_registers(const struct arm_decoding *decoding, uint32_t half) {
    int to = bit(half, 7) << 3 | bits(half, 2, 0);
    int from = bits(half, 6, 3);
    int operation = bits(half, 9, 8);
    if (operation == 0)
        arm_add_register(decoding, to, to, from, 1);
    else if (operation == 2)
        arm_add(decoding, to, from, 0);
    else if (operation == 3)
        arm_branch_exchange(decoding, from, bit(half, 7));
    bool follows_sum = bits(number_at(decoding, decoding->out->address - 2, 2), 15, 8) == 0x44;
    if (operation == 3 && decoding->out->target_kind == TARGET_COMPUTED && !bit(half, 7) &&
        follows_sum)
        take_in_table(decoding, 4);
}

static void decode_low_arithmetic(const struct arm_decoding *decoding, uint32_t half) {
    int kind = bits(half, 13, 11);
    int to = kind <= 3 ? bits(half, 2, 0) : bits(half, 10, 8);
    int sign = bit(half, kind == 3 ? 9 : 11) ? -1 : 1;
    if (kind == 3 && bit(half, 10))
        arm_add(decoding, to, bits(half, 5, 3), (int64_t)sign * bits(half, 8, 6));
    else if (kind == 3)
        arm_add_register(decoding, to, bits(half, 5, 3), bits(half, 8, 6), sign);
    else if (bits(half, 13, 6) == 0)
        arm_add(decoding, to, bits(half, 5, 3), 0);
    else if (kind < 3)
        clobber(decoding->out, to);
    else if (kind != 5) /* That one compares. */
        arm_add(decoding, to, kind == 4 ? NO_SLOT : to, (int64_t)sign * bits(half, 7, 0));
}

static void decode_narrow(const struct arm_decoding *decoding, uint32_t half) {
    struct instruction *out = decoding->out;
    int kind = bits(half, 15, 12);
    int high = bits(half, 10, 8);
    int64_t words = INT64_C(4) * bits(half, 7, 0);
    int operation = bits(half, 9, 6);
    if (kind < 4)
        decode_low_arithmetic(decoding, half);
    else if (bits(half, 15, 10) == 0x11)
        decode_high_registers(decoding, half);
    else if (bits(half, 15, 11) == 9 || kind == 9)
        arm_move(decoding, (struct arm_access){bit(half, 11), kind == 9 ? ARM_SP : ARM_PC, words},
                 high);
    else if (kind == 6)
        arm_move(
            decoding,
            (struct arm_access){bit(half, 11), bits(half, 5, 3), INT64_C(4) * bits(half, 10, 6)},
            bits(half, 2, 0));
    else if (kind == 4 ? operation != 8 && operation != 10 && operation != 11
                       : kind < 9 && (bit(half, 11) || bits(half, 15, 9) == 0x2b))
        clobber(out, bits(half, 2, 0));
    else if (kind == 10)
        arm_add(decoding, high, bit(half, 11) ? ARM_SP : ARM_PC, words);
    else if (kind == 11)
        decode_miscellaneous(decoding, half);
    else if (kind == 12)
        out->clobbered_slots = SLOT_BIT(high) | (bit(half, 11) ? bits(half, 7, 0) : 0);
    else if (bits(half, 15, 8) == 0xde)
        out->flow = FLOW_TRAP;
    else if (bits(half, 15, 8) == 0xdf)
        arm_enter_kernel(decoding);
    else if (kind >= 13)
        go_to(out, kind == 13 ? FLOW_BRANCH : FLOW_JUMP,
              out->address + 4 + signed_bits(half, kind == 13 ? 7 : 10, 0) * 2);
}

static int32_t expand_immediate(uint32_t code) {
    static const uint32_t spreads[] = {1, 0x00010001, 0x01000100, 0x01010101};
    uint32_t turn = code >> 7;
    if (turn < 8)
        return (int32_t)((code & 0xff) * spreads[code >> 8]);
    return (int32_t)((0x80 | (code & 0x7f)) << (32 - turn));
}

static void decode_wide_operation(const struct arm_decoding *decoding, uint32_t word) {
    int operation = bits(word, 24, 21);
    int from = bits(word, 19, 16);
    int to = bits(word, 11, 8);
    int sign = operation == SUBTRACT ? -1 : 1;
    uint32_t code = bit(word, 26) << 11 | bits(word, 14, 12) << 8 | bits(word, 7, 0);
    bool has_register = !bit(word, 28);
    bool is_plain = !has_register && bit(word, 25);
    bool is_simple = !is_plain && (!has_register || (word & 0x70f0) == 0);
    if (to == ARM_PC) /* It only compares. */
        return;
    if (is_plain && (bits(word, 24, 20) == 0 || bits(word, 24, 20) == 10))
        arm_add(decoding, to, from, bit(word, 23) ? -(int64_t)code : code);
    else if (is_plain && (bits(word, 24, 20) & ~8) == 4)
        arm_move_half(decoding, to, bit(word, 23), from << 12 | code);
    else if (is_simple && operation == OR && from == ARM_PC)
        arm_add(decoding, to, has_register ? bits(word, 3, 0) : NO_SLOT,
                has_register ? 0 : expand_immediate(code));
    else if (is_simple && (operation == ADD || operation == SUBTRACT) && has_register)
        arm_add_register(decoding, to, from, bits(word, 3, 0), sign);
    else if (is_simple && (operation == ADD || operation == SUBTRACT))
        arm_add(decoding, to, from, (int64_t)sign * expand_immediate(code));
    else
        clobber(decoding->out, to);
}

static void decode_wide_branch(const struct arm_decoding *decoding, uint32_t word) {
    struct instruction *out = decoding->out;
    int sign = bit(word, 26);
    int64_t low = (int64_t)bits(word, 10, 0) * 2;
    int64_t far =
        -sign * (INT64_C(1) << 24) + low +
        ((bit(word, 13) == sign) << 23 | (bit(word, 11) == sign) << 22 | bits(word, 25, 16) << 12);
    int64_t near = -sign * (INT64_C(1) << 20) + low +
                   (bit(word, 11) << 19 | bit(word, 13) << 18 | bits(word, 21, 16) << 12);
    if (bit(word, 12))
        go_to(out, bit(word, 14) ? FLOW_CALL : FLOW_JUMP, out->address + 4 + far);
    else if (bit(word, 14))
        go_to(out, FLOW_CALL, decoding->pc + far);
    else if (bits(word, 25, 23) != 7)
        go_to(out, FLOW_BRANCH, out->address + 4 + near);
    else if (bits(word, 26, 20) == 0x7f)
        out->flow = FLOW_TRAP;
}

static void decode_wide_access(const struct arm_decoding *decoding, uint32_t word) {
    int data = bits(word, 15, 12);
    bool is_word = bits(word, 22, 21) == 2;
    struct arm_access access = {bit(word, 20), bits(word, 19, 16), bits(word, 11, 0)};
    if (access.base == ARM_PC && !bit(word, 23)) {
        access.offset = -access.offset;
    } else if (!bit(word, 23) && bit(word, 11)) {
        access.offset = bit(word, 9) ? bits(word, 7, 0) : -bits(word, 7, 0);
        access.is_indexed_after = !bit(word, 10);
        access.writes_back = bit(word, 8);
    } else if (!bit(word, 23)) { /* By a register. */
        if (access.is_load && (is_word || data != ARM_PC))
            arm_write(decoding, data);
        return;
    }
    arm_move(decoding, access, is_word ? data : NO_SLOT);
    if (access.is_load && !is_word && data != ARM_PC)
        clobber(decoding->out, data);
}

static void decode_wide_pair(const struct arm_decoding *decoding, uint32_t word) {
    int64_t offset = INT64_C(4) * bits(word, 7, 0);
    if ((word & 0xfff0ffe0) == 0xe8d0f000) {
        go_through_register(decoding->out, FLOW_JUMP);
        take_in_table(decoding, 1 + bit(word, 4));
    } else if (bit(word, 24) || bit(word, 21)) {
        arm_move_pair(decoding,
                      (struct arm_access){bit(word, 20), bits(word, 19, 16),
                                          bit(word, 23) ? offset : -offset, !bit(word, 24),
                                          bit(word, 21)},
                      bits(word, 15, 12), bits(word, 11, 8));
    } else if (bit(word, 20)) {
        clobber(decoding->out, bits(word, 15, 12));
    }
}

static void decode_wide(const struct arm_decoding *decoding, uint32_t word) {
    int kind = bits(word, 28, 25);
    if (kind == 4 && bit(word, 22))
        decode_wide_pair(decoding, word);
    else if (kind == 4)
        arm_move_many(decoding, word);
    else if (kind >= 8 && kind <= 11 && bit(word, 15))
        decode_wide_branch(decoding, word);
    else if (kind == 5 || (kind >= 8 && kind <= 11))
        decode_wide_operation(decoding, word);
    else if (kind == 12 && (bit(word, 20) || !bit(word, 24)))
        decode_wide_access(decoding, word);
    else if (kind == 13)
        clobber(decoding->out, bits(word, 11, 8));
    else if (kind == 6 || kind == 7)
        arm_coprocessor(decoding, word);
}

bool thumb_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                  struct instruction *out) {
    uint32_t word;
    if (!fetch(viewer, address - 1, 2, false, &word))
        return false;
    *out = (struct instruction){address, size_of(word)};
    struct arm_decoding decoding = {arch, viewer, out, (address + 3) & ~UINT64_C(3)};
    uint32_t second;
    if (out->size == 2)
        decode_narrow(&decoding, word);
    else if (fetch(viewer, address + 1, 2, false, &second))
        decode_wide(&decoding, word = word << 16 | second);
    else
        return false;
    out->is_padding = word == NOP || word == OLD_NOP || word == WIDE_NOP || word == 0;
    return true;
}
