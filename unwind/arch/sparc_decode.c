/* A transfer of control takes place after the next instruction, its delay slot. So it is the slot
 * that is decoded as the call, jump or return, and the transfer as an instruction that goes on. */
#include "unwind/arch/sparc.h"

enum format {
    FORMAT_BRANCH,
    FORMAT_CALL,
    FORMAT_ARITHMETIC,
    FORMAT_MEMORY,
};

enum operation {
    ADD = 0x00,
    OR = 0x02,
    XOR = 0x03,
    SUBTRACT = 0x04,
    FLUSH_WINDOWS = 0x2b,
    FIRST_WITH_NO_RESULT = 0x30,
    JUMP_AND_LINK = 0x38,
    RETURN = 0x39,
    TRAP = 0x3a,
    SAVE = 0x3c,
    RESTORE = 0x3d,
};

enum {
    NOP = 0x01000000,
    SET_HIGH = 4,
    ON_REGISTER = 3,
    NEVER = 0,
    ALWAYS = 8,
    TRAP_ABORT = 5,
    TRAP_KERNEL_32 = 0x10,
    TRAP_KERNEL_64 = 0x6d,
};

#define LEAF_RETURN 0x81c3e008

static int slot_of(int number) {
    return number == 0 ? NO_SLOT : number;
}

static bool is_operation(uint32_t word, int operation) {
    return bits(word, 31, 30) == FORMAT_ARITHMETIC && bits(word, 24, 19) == operation;
}

static bool is_branch(uint32_t word) {
    return bits(word, 31, 30) == FORMAT_BRANCH && bits(word, 23, 22) != 0;
}

static bool has_condition(uint32_t branch, int condition) {
    return bits(branch, 24, 22) != ON_REGISTER && bits(branch, 28, 25) == condition;
}

static uint64_t branch_target(uint32_t word, uint64_t address) {
    int kind = bits(word, 23, 22);
    return address + 4 * (kind == ON_REGISTER
                              ? signed_bits(word, 21, 20) * 16384 + bits(word, 13, 0)
                              : signed_bits(word, kind == 1 ? 18 : 21, 0));
}

static void emit_sum(struct instruction *out, uint32_t word, int to, int sign) {
    int left = slot_of(bits(word, 18, 14));
    if (bit(word, 13))
        emit_set(out, to, left, sign * signed_bits(word, 12, 0));
    else if (bits(word, 4, 0) == 0)
        emit_set(out, to, left, 0);
    else if (left == NO_SLOT && sign > 0)
        emit_set(out, to, bits(word, 4, 0), 0);
    else
        emit_indexed(out, EFFECT_SET, to, left, bits(word, 4, 0), sign);
}

/* As if each window went to the stack at once. */
static void save_window(const struct arch *arch, uint32_t word, struct instruction *out) {
    emit_many(out, false, arch->preserved_slots, SPARC_SP, arch->calls.stack_bias);
    emit_set(out, SPARC_FP, SPARC_SP, 0);
    emit_set(out, SPARC_I7, SPARC_O7, 0);
    emit_sum(out, word, SPARC_SP, 1);
    out->clobbered_slots = SLOT_RANGE(SPARC_O0, SPARC_FP - 1) & ~SLOT_BIT(SPARC_SP);
}

static void restore_window(const struct arch *arch, struct instruction *out) {
    emit_set(out, SPARC_O7, SPARC_I7, 0);
    emit_set(out, SPARC_SP, SPARC_FP, 0);
    emit_many(out, true, arch->preserved_slots, SPARC_SP, arch->calls.stack_bias);
    out->clobbered_slots = SLOT_RANGE(SPARC_O0, SPARC_SP - 1);
}

static void decode_trap(uint32_t word, struct instruction *out) {
    int number = bits(word, 28, 25) == ALWAYS ? bits(word, 6, 0) : 0;
    out->enters_kernel = number == TRAP_KERNEL_32 || number == TRAP_KERNEL_64;
    out->flow = number == TRAP_ABORT ? FLOW_TRAP : FLOW_NEXT;
    if (out->enters_kernel)
        clobber(out, SPARC_O0);
}

static void decode_arithmetic(const struct arch *arch, uint32_t word, struct instruction *out) {
    int to = slot_of(bits(word, 29, 25));
    int left = slot_of(bits(word, 18, 14));
    int operation = bits(word, 24, 19);
    bool is_move = operation == OR && (left == NO_SLOT || bits(word, 12, 0) == 0);
    if (operation == ADD || operation == SUBTRACT || is_move)
        emit_sum(out, word, to, operation == SUBTRACT ? -1 : 1);
    else if ((operation == OR || operation == XOR) && bit(word, 13))
        emit_simple(out, EFFECT_XOR, to, left, signed_bits(word, 12, 0));
    else if (operation == SAVE)
        save_window(arch, word, out);
    else if (operation == RESTORE || operation == RETURN)
        restore_window(arch, out);
    else if (operation == TRAP)
        decode_trap(word, out);
    else if (operation == JUMP_AND_LINK ||
             (operation < FIRST_WITH_NO_RESULT && operation != FLUSH_WINDOWS))
        clobber(out, to);
}

/* An annulled slot runs only if a conditional branch is taken. */
static void decode_branch(uint32_t word, struct instruction *out) {
    if (!bit(word, 29))
        return;
    if (has_condition(word, ALWAYS))
        go_to(out, FLOW_JUMP, branch_target(word, out->address));
    else
        go_to(out, has_condition(word, NEVER) ? FLOW_JUMP : FLOW_BRANCH, out->address + 8);
}

static void decode_alone(const struct arch *arch, uint32_t word, struct instruction *out) {
    int to = slot_of(bits(word, 29, 25));
    int access = bits(word, 24, 19);
    switch (bits(word, 31, 30)) {
    case FORMAT_BRANCH:
        if (is_branch(word))
            decode_branch(word, out);
        else if (bits(word, 24, 22) == SET_HIGH)
            emit_set(out, to, NO_SLOT,
                     sign_extend((uint64_t)bits(word, 21, 0) << 10, arch->format.word_size));
        else if (word == 0 || word > 0xfff) /* Else it is the size of a struct that is returned. */
            out->flow = FLOW_TRAP;
        out->is_padding = word == NOP || word == 0;
        break;
    case FORMAT_CALL:
        clobber(out, SPARC_O7);
        break;
    case FORMAT_ARITHMETIC:
        decode_arithmetic(arch, word, out);
        break;
    default:
        if (access < 0x20 && (!(access & 4) || access % 16 == 13))
            clobber(out, to);
    }
}

/* It is a tail call if the slot takes the return address away again. */
static void finish_call(const struct arch *arch, const struct code_viewer *viewer, uint32_t word,
                        struct instruction *out) {
    bool is_tail_call =
        is_operation(word, RESTORE) || (is_operation(word, OR) && bits(word, 29, 25) == SPARC_O7);
    out->flow = is_tail_call ? FLOW_JUMP : FLOW_CALL;
    if (out->target_kind != TARGET_DIRECT) {
        out->target_kind = is_tail_call ? TARGET_SLOT : TARGET_COMPUTED;
        return;
    }
    uint32_t thunk = peek_word(arch, viewer, out->target + 4);
    if (out->target == out->address + 4) {
        out->flow = FLOW_NEXT;
    } else if (!is_tail_call && peek_word(arch, viewer, out->target) == LEAF_RETURN &&
               is_operation(thunk, ADD) && bits(thunk, 18, 14) == SPARC_O7) {
        out->is_helper_call = true;
        clobber(out, slot_of(bits(thunk, 29, 25)));
    }
}

static void finish_jump(const struct arch *arch, const struct code_viewer *viewer,
                        uint32_t transfer, uint32_t word, struct instruction *out) {
    int base = bits(transfer, 18, 14);
    uint32_t before = peek_word(arch, viewer, out->address - 8);
    out->target_kind = TARGET_COMPUTED;
    if (bits(transfer, 29, 25) == SPARC_O7)
        finish_call(arch, viewer, word, out);
    else if ((base == SPARC_O7 || base == SPARC_I7) && bit(transfer, 13))
        out->flow = FLOW_RETURN;
    else if (is_operation(word, RESTORE) || bits(before, 31, 22) == (SPARC_G1 << 3 | SET_HIGH))
        go_to_other_function(out);
    else
        out->flow = FLOW_JUMP;
}

/* A stub that the loader has yet to rewrite says which it is, and branches to the first. */
static bool is_stub(uint32_t before, uint32_t word) {
    return bits(before, 31, 22) == (SPARC_G1 << 3 | SET_HIGH) && is_branch(word) && bit(word, 29) &&
           has_condition(word, ALWAYS);
}

bool sparc_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                  struct instruction *out) {
    uint32_t word;
    if (!begin_word(arch, viewer, address, out, &word))
        return false;
    decode_alone(arch, word, out);
    uint32_t transfer = peek_word(arch, viewer, address - 4);
    if (is_stub(transfer, word) && out->target < address &&
        peek_word(arch, viewer, out->target) == 0) {
        go_to(out, FLOW_JUMP, 0);
        go_to_other_function(out);
    } else if (bits(transfer, 31, 30) == FORMAT_CALL) {
        out->target = word_wrap(arch->format, address - 4 + signed_bits(transfer, 29, 0) * 4);
        finish_call(arch, viewer, word, out);
    } else if (is_operation(transfer, JUMP_AND_LINK)) {
        finish_jump(arch, viewer, transfer, word, out);
    } else if (is_operation(transfer, RETURN)) {
        out->flow = FLOW_RETURN;
    } else if (is_branch(transfer) && !has_condition(transfer, NEVER) &&
               !(bit(transfer, 29) && has_condition(transfer, ALWAYS))) {
        go_to(out, bit(transfer, 29) || has_condition(transfer, ALWAYS) ? FLOW_JUMP : FLOW_BRANCH,
              branch_target(transfer, address - 4));
    } else {
        return true;
    }
    out->is_padding = false;
    return true;
}
