#include "unwind/arch/alpha.h"

enum opcode {
    PRIVILEGED = 0x00,
    LOAD_ADDRESS = 0x08,
    LOAD_ADDRESS_HIGH = 0x09,
    ARITHMETIC = 0x10,
    LOGIC = 0x11,
    SHIFT = 0x12,
    MULTIPLY = 0x13,
    JUMP = 0x1a,
    EXTENSION = 0x1c,
    LOAD_QUAD = 0x29,
    STORE_QUAD = 0x2d,
    BRANCH = 0x30,
    BRANCH_TO_SUBROUTINE = 0x34,
};

enum {
    HALT = 0x00,
    BREAKPOINT = 0x80,
    BUG_CHECK = 0x81,
    SYSTEM_CALL = 0x83,
    ADD_QUAD = 0x20, /* Also the number of "or", among the logical operations. */
    SUBTRACT_QUAD = 0x29,
    NOP = 0x47ff041f,
    FLOAT_NOP = 0x5fff041f,
    UNIVERSAL_NOP = 0x2ffe0000,
    PROBE_COUNT = 0x22ff0000, /* lda t9, N */
    PROBE_STEP = 0x22d6e000,  /* lda t8, -8192(t8) */
    MAX_PROBE_SETUP_SIZE = 48,
};

static int slot_of(int number) {
    return number == ALPHA_PC ? NO_SLOT : number;
}

static bool is_call(uint32_t word) {
    int opcode = bits(word, 31, 26);
    return opcode == BRANCH_TO_SUBROUTINE || (opcode == JUMP && bits(word, 15, 14) == 1);
}

/* A routine that is called with another link register spares all but a few. */
static void call_with(struct instruction *out, int link) {
    out->flow = FLOW_CALL;
    out->is_helper_call = link != ALPHA_RA;
    if (out->is_helper_call) {
        out->clobbered_slots = SLOT_RANGE(ALPHA_T9, ALPHA_T11) | SLOT_RANGE(ALPHA_T12, ALPHA_AT);
        clobber(out, link);
    }
}

static void decode_jump(const struct arch *arch, uint32_t word, struct instruction *out) {
    int link = slot_of(bits(word, 25, 21));
    int target = slot_of(bits(word, 20, 16));
    out->target_kind = TARGET_COMPUTED;
    if (link != NO_SLOT)
        call_with(out, link);
    else if (bits(word, 15, 14) == 2)
        return_through(arch, out, target);
    else if (target == ALPHA_T12)
        go_to_other_function(out);
    else
        out->flow = FLOW_JUMP;
}

static void decode_branch(uint32_t word, struct instruction *out) {
    int opcode = bits(word, 31, 26);
    int link = slot_of(bits(word, 25, 21));
    go_to(out, opcode == BRANCH ? FLOW_JUMP : FLOW_BRANCH,
          out->address + 4 + signed_bits(word, 20, 0) * 4);
    if (opcode == BRANCH_TO_SUBROUTINE)
        call_with(out, link);
    if (opcode == BRANCH)
        clobber(out, link);
    if (opcode == BRANCH && out->target == out->address + 4) /* To find its own address. */
        out->flow = FLOW_NEXT;
}

static void decode_operation(uint32_t word, struct instruction *out) {
    int opcode = bits(word, 31, 26);
    int left = slot_of(bits(word, 25, 21));
    int right = slot_of(bits(word, 20, 16));
    int to = slot_of(bits(word, 4, 0));
    int function = bits(word, 11, 5);
    int sign = function == SUBTRACT_QUAD ? -1 : 1;
    bool is_sum = opcode == ARITHMETIC && (function == ADD_QUAD || function == SUBTRACT_QUAD);
    bool is_move = opcode == LOGIC && function == ADD_QUAD &&
                   (left == NO_SLOT || (!bit(word, 12) && left == right));
    if ((is_sum || is_move) && bit(word, 12))
        emit_set(out, to, left, (int64_t)sign * bits(word, 20, 13));
    else if (is_sum)
        emit_indexed(out, EFFECT_SET, to, left, right, sign);
    else if (is_move)
        emit_set(out, to, right, 0);
    else
        clobber(out, to);
}

static bool writes_first_register(int opcode) {
    return (opcode >= 0x0a && opcode <= 0x0c) || (opcode >= 0x28 && opcode <= 0x2b) ||
           opcode == 0x2e || opcode == 0x2f;
}

/* The two instructions after a call set gp again, unless the linker has made nops of them. */
static bool is_padding(const struct arch *arch, const struct code_viewer *viewer, uint32_t word,
                       uint64_t address) {
    if (word != UNIVERSAL_NOP)
        return word == NOP || word == FLOAT_NOP || word == 0;
    uint32_t before = peek_word(arch, viewer, address - 4);
    return !(is_call(before) && peek_word(arch, viewer, address + 4) == UNIVERSAL_NOP);
}

/* gcc probes a large frame in a loop that counts t9 down and moves t8. Its step is decoded as going
 * at once to where it ends, which is what sp is then set from. */
static void finish_probe_loop(const struct arch *arch, const struct code_viewer *viewer,
                              struct instruction *out) {
    for (uint64_t distance = 4; distance <= MAX_PROBE_SETUP_SIZE; distance += 4) {
        uint32_t word = peek_word(arch, viewer, out->address - distance);
        if (word >> 16 == PROBE_COUNT >> 16) {
            out->effect_count = 0;
            emit_set(out, ALPHA_T8, ALPHA_SP, 4096 - 8192 * signed_bits(word, 15, 0));
            return;
        }
    }
}

bool alpha_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                  struct instruction *out) {
    uint32_t word;
    if (!begin_word(arch, viewer, address, out, &word))
        return false;
    int opcode = bits(word, 31, 26);
    int first = slot_of(bits(word, 25, 21));
    int base = slot_of(bits(word, 20, 16));
    int64_t offset = signed_bits(word, 15, 0);
    out->is_padding = is_padding(arch, viewer, word, address);
    if (opcode == PRIVILEGED) {
        out->enters_kernel = word == SYSTEM_CALL;
        out->flow = word == HALT || word == BREAKPOINT || word == BUG_CHECK ? FLOW_TRAP : FLOW_NEXT;
        clobber(out, ALPHA_V0);
    } else if (opcode == LOAD_ADDRESS || opcode == LOAD_ADDRESS_HIGH) {
        emit_set(out, first, base, opcode == LOAD_ADDRESS ? offset : offset * 65536);
    } else if (opcode == LOAD_QUAD || opcode == STORE_QUAD) {
        emit_move(out, opcode == LOAD_QUAD, first, base, offset);
    } else if ((opcode >= ARITHMETIC && opcode <= MULTIPLY) || opcode == EXTENSION) {
        decode_operation(word, out);
    } else if (opcode == JUMP) {
        decode_jump(arch, word, out);
    } else if (opcode >= BRANCH) {
        decode_branch(word, out);
    } else if (writes_first_register(opcode)) {
        clobber(out, first);
    }
    if (word == PROBE_STEP)
        finish_probe_loop(arch, viewer, out);
    return true;
}
