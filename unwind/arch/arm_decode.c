/* The instruction set of four bytes each. */
#include "unwind/arch/arm.h"

enum {
    ALWAYS = 14,
    UNCONDITIONAL = 15,
    MAX_RUN_SIZE = 64,
    SUBTRACT = 2,
    ADD = 4,
    MOVE = 13,
    MOVE_NOT = 15,
};

#define NOP 0xe320f000
#define OLD_NOP 0xe1a00000

static void decode_operation(const struct arm_decoding *decoding, uint32_t word) {
    int operation = bits(word, 24, 21);
    int to = bits(word, 15, 12);
    int from = bits(word, 19, 16);
    int sign = operation == SUBTRACT ? -1 : 1;
    bool is_sum = operation == ADD || operation == SUBTRACT;
    bool is_plain_register = !bit(word, 25) && bits(word, 11, 4) == 0;
    int turn = 2 * bits(word, 11, 8);
    int32_t amount = (int32_t)((word & 0xff) >> turn | (word & 0xff) << (-turn & 31));
    if (bit(word, 25) && is_sum)
        arm_add(decoding, to, from, (int64_t)sign * amount);
    else if (bit(word, 25) && (operation == MOVE || operation == MOVE_NOT))
        arm_add(decoding, to, NO_SLOT, operation == MOVE ? amount : ~amount);
    else if (is_plain_register && is_sum)
        arm_add_register(decoding, to, from, bits(word, 3, 0), sign);
    else if (is_plain_register && operation == MOVE)
        arm_add(decoding, to, bits(word, 3, 0), 0);
    else if (bits(word, 24, 23) != 2) /* Those only compare. */
        arm_write(decoding, to);
}

static struct arm_access access_of(uint32_t word, bool is_load, int64_t offset) {
    return (struct arm_access){is_load, bits(word, 19, 16), bit(word, 23) ? offset : -offset,
                               !bit(word, 24), !bit(word, 24) || bit(word, 21)};
}

/* Products, and accesses of halves and pairs. */
static void decode_extra(const struct arm_decoding *decoding, uint32_t word) {
    int data = bits(word, 15, 12);
    bool is_pair = !bit(word, 20) && bit(word, 6);
    if (bits(word, 6, 5) == 0)
        clobber(decoding->out, bit(word, 24) ? data : bits(word, 19, 16));
    else if (is_pair && bit(word, 22))
        arm_move_pair(decoding,
                      access_of(word, !bit(word, 5), bits(word, 11, 8) << 4 | bits(word, 3, 0)),
                      data, data | 1);
    else if (bit(word, 20) || (is_pair && !bit(word, 5)))
        clobber(decoding->out, data);
}

static void decode_data(const struct arm_decoding *decoding, uint32_t word) {
    if ((word & 0x0fffffd0) == 0x012fff10)
        arm_branch_exchange(decoding, bits(word, 3, 0), bit(word, 5));
    else if ((word & 0x0fb00000) == 0x03000000)
        arm_move_half(decoding, bits(word, 15, 12), bit(word, 22),
                      bits(word, 19, 16) << 12 | bits(word, 11, 0));
    else if (!bit(word, 25) && bit(word, 7) && bit(word, 4))
        decode_extra(decoding, word);
    else
        decode_operation(decoding, word);
}

static void decode_access(const struct arm_decoding *decoding, uint32_t word) {
    int data = bits(word, 15, 12);
    if ((word & 0x0ff000f0) == 0x07f000f0)
        decoding->out->flow = FLOW_TRAP;
    else if (bit(word, 25) && bit(word, 4)) /* Division has its result in the other field. */
        clobber(decoding->out, bits(word, 24, 23) == 2 ? bits(word, 19, 16) : data);
    else if (!bit(word, 25) && !bit(word, 22))
        arm_move(decoding, access_of(word, bit(word, 20), bits(word, 11, 0)), data);
    else if (bit(word, 20))
        arm_write(decoding, data);
}

/* The instructions of a run with one condition are all taken, or none: an epilogue can be one. */
static void note_condition(const struct arm_decoding *decoding, int condition) {
    struct instruction *out = decoding->out;
    if (out->flow == FLOW_NEXT &&
        bits(peek_word(decoding->arch, decoding->viewer, out->address - 4), 31, 28) == condition)
        return;
    uint64_t end = out->address + 4;
    while (out->flow == FLOW_NEXT && end - out->address < MAX_RUN_SIZE &&
           bits(peek_word(decoding->arch, decoding->viewer, end), 31, 28) == condition)
        end += 4;
    out->skip_target = end;
}

bool arm_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                struct instruction *out) {
    uint32_t word;
    if (!begin_word(arch, viewer, address, out, &word))
        return false;
    struct arm_decoding decoding = {arch, viewer, out, address + 8};
    int condition = bits(word, 31, 28);
    int kind = bits(word, 27, 25);
    uint64_t target = word_wrap(arch->format, decoding.pc + signed_bits(word, 23, 0) * 4);
    out->is_padding = word == NOP || word == OLD_NOP || word == 0;
    if (condition == UNCONDITIONAL || out->is_padding) {
        if (kind == 5)
            go_to(out, FLOW_CALL, target + (bit(word, 24) ? 3 : 1));
        return true;
    }
    if (kind <= 1)
        decode_data(&decoding, word);
    else if (kind <= 3)
        decode_access(&decoding, word);
    else if (kind == 4)
        arm_move_many(&decoding, word);
    else if (kind == 5)
        go_to(out, bit(word, 24) ? FLOW_CALL : FLOW_JUMP, target);
    else if (bits(word, 27, 24) == 15)
        arm_enter_kernel(&decoding);
    else
        arm_coprocessor(&decoding, word);
    if (condition != ALWAYS && kind == 5 && out->flow == FLOW_JUMP)
        out->flow = FLOW_BRANCH;
    else if (condition != ALWAYS)
        note_condition(&decoding, condition);
    return true;
}
