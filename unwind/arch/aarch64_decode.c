#include "unwind/arch/aarch64.h"

#define NOP 0xd503201f

/* Register 31 is zero, except as a base and in a few sums, where it is sp. */
static int not_sp(int number) {
    return number == A64_SP ? NO_SLOT : number;
}

static void decode_move_wide(uint32_t word, struct instruction *out) {
    int to = not_sp(bits(word, 4, 0));
    int64_t value = (int64_t)((uint64_t)bits(word, 20, 5) << 16 * bits(word, 22, 21));
    if (bits(word, 30, 29) == 3)
        emit_simple(out, EFFECT_XOR, to, to, value);
    else
        emit_set(out, to, NO_SLOT, bit(word, 30) ? value : ~value);
}

static void decode_with_immediate(uint32_t word, struct instruction *out) {
    int to = bits(word, 4, 0);
    int from = bits(word, 9, 5);
    int kind = bits(word, 25, 23);
    bool sets_flags = kind == 4 ? bits(word, 30, 29) == 3 : bit(word, 29);
    if (kind <= 1 && bit(word, 31)) { /* adrp */
        int64_t pages = signed_bits(word, 23, 5) * 4 + bits(word, 30, 29);
        emit_set(out, not_sp(to), NO_SLOT, (int64_t)(out->address & ~0xfffULL) + pages * 4096);
    } else if (kind == 2 && bit(word, 31)) {
        int64_t amount = bits(word, 21, 10) << 12 * bit(word, 22);
        emit_set(out, sets_flags ? not_sp(to) : to, from, bit(word, 30) ? -amount : amount);
    } else if ((word & 0xffc003e0) == 0xb24003e0) { /* mov of a run of ones */
        uint64_t ones = (UINT64_C(2) << bits(word, 15, 10)) - 1;
        int turn = bits(word, 21, 16);
        emit_set(out, to, NO_SLOT, (int64_t)(ones >> turn | ones << (-turn & 63)));
    } else if (kind == 5) {
        decode_move_wide(word, out);
    } else {
        clobber(out, kind >= 2 && kind <= 4 && !sets_flags ? to : not_sp(to));
    }
}

static void decode_with_registers(uint32_t word, struct instruction *out) {
    int to = bits(word, 4, 0);
    int left = bits(word, 9, 5);
    int right = not_sp(bits(word, 20, 16));
    int sign = bit(word, 30) ? -1 : 1;
    bool may_write_sp = (word & 0x3fe00000) == 0x0b200000;
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        emit_set(out, not_sp(to), right, 0);
    else if (may_write_sp && bit(word, 31) && bits(word, 14, 10) == 0x18)
        emit_indexed(out, EFFECT_SET, to, left, right, sign);
    else if ((word & 0xbfe0fc00) == 0x8b000000)
        emit_indexed(out, EFFECT_SET, not_sp(to), not_sp(left), right, sign);
    else if (bits(word, 28, 21) != 0xd2) /* ccmp has flags there. */
        clobber(out, may_write_sp ? to : not_sp(to));
}

static void decode_pair(uint32_t word, struct instruction *out) {
    int size_code = bits(word, 31, 30);
    bool is_vector = bit(word, 26);
    bool is_load = bit(word, 22);
    int base = bits(word, 9, 5);
    int first = not_sp(bits(word, 4, 0));
    int second = not_sp(bits(word, 14, 10));
    int64_t offset = signed_bits(word, 21, 15) * (is_vector ? 4 << size_code : 4 << size_code / 2);
    if (!is_vector && size_code == 2) {
        emit_pair(out, is_load, first, second, base, bits(word, 24, 23) == 1 ? 0 : offset, 8);
    } else if (!is_vector && is_load) {
        clobber(out, first);
        clobber(out, second);
    }
    if (bit(word, 23))
        emit_set(out, base, base, offset);
}

static void decode_single(uint32_t word, struct instruction *out) {
    int base = bits(word, 9, 5);
    int data = not_sp(bits(word, 4, 0));
    int operation = bits(word, 23, 22);
    bool is_word = bits(word, 31, 30) == 3;
    bool is_scaled = bit(word, 24);
    bool has_offset = is_scaled || !bit(word, 21);
    bool writes_back = !is_scaled && has_offset && bit(word, 10);
    bool is_atomic = !has_offset && bits(word, 11, 10) == 0;
    int64_t offset = is_scaled ? (int64_t)bits(word, 21, 10) * 8 : signed_bits(word, 20, 12);
    if (!bit(word, 26) && is_word && has_offset && operation <= 1)
        emit_move(out, operation, data, base, writes_back && !bit(word, 11) ? 0 : offset);
    else if (!bit(word, 26) && (is_atomic || (operation != 0 && !(is_word && operation == 2))))
        clobber(out, data);
    if (writes_back)
        emit_set(out, base, base, offset);
}

static void decode_memory(uint32_t word, struct instruction *out) {
    if (bits(word, 29, 28) == 2)
        decode_pair(word, out);
    else if (bits(word, 29, 28) == 3)
        decode_single(word, out);
    else if (!bit(word, 26) && (bit(word, 28) ? bits(word, 31, 30) != 3 : bit(word, 22)))
        clobber(out, not_sp(bits(word, 4, 0))); /* A literal, or an ordered load. */
}

static void decode_register_branch(const struct arch *arch, uint32_t word,
                                   struct instruction *out) {
    int operation = bits(word, 23, 21);
    int target = bits(word, 9, 5);
    if (operation == 2)
        return_through(arch, out, bit(word, 11) ? A64_LR : not_sp(target));
    else if (operation == 1)
        go_through_register(out, FLOW_CALL);
    else if (target == A64_IP0 || target == A64_IP1)
        go_to_other_function(out);
    else if (target == A64_LR)
        return_through(arch, out, A64_LR);
    else
        go_through_register(out, FLOW_JUMP);
}

static void decode_control(const struct arch *arch, const struct code_viewer *viewer, uint32_t word,
                           struct instruction *out) {
    if (bits(word, 30, 26) == 5) {
        go_to(out, bit(word, 31) ? FLOW_CALL : FLOW_JUMP,
              out->address + signed_bits(word, 25, 0) * 4);
    } else if (bits(word, 30, 25) == 0x1b) { /* tbz */
        go_to(out, FLOW_BRANCH, out->address + signed_bits(word, 18, 5) * 4);
    } else if (bits(word, 30, 25) == 0x1a || bits(word, 31, 24) == 0x54) {
        go_to(out, FLOW_BRANCH, out->address + signed_bits(word, 23, 5) * 4);
        uint32_t before = peek_word(arch, viewer, out->address - 4);
        if ((before & 0xffe0ffff) == 0xeb2063ff) /* cmp sp, x */
            end_probe_loop(out, bits(before, 20, 16));
    } else if (bits(word, 31, 25) == 0x6b) {
        decode_register_branch(arch, word, out);
    } else if ((word & 0xffe0001f) == 0xd4000001) {
        out->enters_kernel = true;
        clobber(out, 0);
    } else if (bits(word, 31, 24) == 0xd4) {
        out->flow = FLOW_TRAP;
    } else if (bits(word, 31, 21) == 0x6a9) { /* mrs */
        clobber(out, not_sp(bits(word, 4, 0)));
    }
}

static bool moves_from_vector(uint32_t word) {
    int conversion = bits(word, 18, 16);
    return (word & 0xbfe0ec00) == 0x0e002c00 ||
           ((word & 0x5f20fc00) == 0x1e200000 && conversion != 2 && conversion != 3 &&
            conversion != 7);
}

/* Signing the link register changes nothing that a walk does not undo. */
bool aarch64_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                    struct instruction *out) {
    uint32_t word;
    if (!begin_word(arch, viewer, address, out, &word))
        return false;
    out->is_padding = word == NOP || word == 0;
    if (bits(word, 31, 16) == 0)
        out->flow = FLOW_TRAP;
    else if (bits(word, 28, 26) == 4)
        decode_with_immediate(word, out);
    else if (bits(word, 28, 26) == 5)
        decode_control(arch, viewer, word, out);
    else if (bit(word, 27) && !bit(word, 25))
        decode_memory(word, out);
    else if (bits(word, 27, 25) == 5)
        decode_with_registers(word, out);
    else if (moves_from_vector(word))
        clobber(out, not_sp(bits(word, 4, 0)));
    else if ((word & 0xffa0f800) == 0x04205000) /* addvl: by the length of a vector */
        clobber(out, bits(word, 4, 0));
    return true;
}
