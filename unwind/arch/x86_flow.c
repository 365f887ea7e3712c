/* Calls, jumps and returns, and the idioms in which they are not what they seem. */
#include "unwind/arch/x86_decoding.h"

enum {
    OPCODE_COMPARE = 0x39,
    PREFIX_WIDE = 0x48,
    OPCODE_STORE = 0x89,
    OPCODE_MOVE = 0x8b,
    OPCODE_RETURN = 0xc3,
    OPCODE_INDIRECT = 0xff,
    MAX_PROBE_LOOP_SIZE = 32,
    VSYSCALL_OFFSET = 0x10, /* glibc on i386 enters the kernel through this word of the TCB. */
};

static bool is_top_word(const struct x86_decoding *decoding, size_t index) {
    return memory_operand(decoding, index) == decoding->arch->sp_slot &&
           decoding->operands[index].mem.disp.value == 0;
}

static void describe_target(struct x86_decoding *decoding) {
    struct instruction *out = decoding->out;
    const ZydisDecodedOperand *operand = &decoding->operands[0];
    ZyanU64 address = 0;
    bool is_fixed =
        ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&decoding->raw, operand, out->address, &address));
    /* On i386, ebx points at the GOT, and a PLT stub has a 32-bit displacement from it. */
    bool is_got = decoding->word == 4 && memory_operand(decoding, 0) != NO_SLOT &&
                  operand->mem.base == ZYDIS_REGISTER_EBX && decoding->raw.raw.disp.size == 32;
    out->target = word_wrap(decoding->arch->format, address);
    out->target_kind = is_immediate(decoding, 0) ? TARGET_DIRECT
                       : is_fixed || is_got      ? TARGET_SLOT
                                                 : TARGET_COMPUTED;
}

/* Whether the code at an address starts by popping or using the word at the top of the stack. */
static bool takes_top_word(const struct x86_decoding *decoding, uint64_t address) {
    struct x86_decoding next = *decoding;
    return x86_decode_raw(&next, address) && (next.raw.mnemonic == ZYDIS_MNEMONIC_POP ||
                                              (next.raw.operand_count_visible == 2 &&
                                               (is_top_word(&next, 0) || is_top_word(&next, 1))));
}

/* A retpoline calls over a trap for the branch predictor, to code that drops the address that was
 * pushed or replaces it, and returns. So it is a jump that pushes a word. */
static bool is_retpoline(const struct x86_decoding *decoding, uint64_t return_address) {
    static const uint8_t trap[] = {0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb}; /* pause; lfence; jmp */
    return code_is(decoding, return_address, trap, sizeof trap);
}

static void describe_call(struct x86_decoding *decoding) {
    struct instruction *out = decoding->out;
    uint64_t next = out->address + out->size;
    describe_target(decoding);
    out->flow = FLOW_CALL;
    /* Code finds its own address this way. But a function may also end by calling the next one, as
     * glibc's __stack_chk_fail does. */
    if (out->target_kind == TARGET_DIRECT && out->target == next &&
        takes_top_word(decoding, next)) {
        out->flow = FLOW_NEXT;
        move_sp(decoding, -decoding->word);
        return;
    }
    if (out->target_kind == TARGET_DIRECT && is_retpoline(decoding, next)) {
        out->flow = FLOW_JUMP;
        move_sp(decoding, -decoding->word);
        return;
    }
    /* A stack probe keeps its argument, for the `sub rsp, rax` that follows. */
    static const uint8_t allocation[] = {0x48, 0x29, 0xc4};
    out->is_helper_call = decoding->word == 8
                              ? code_is(decoding, next, allocation, sizeof allocation)
                              : decoding->operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                                    decoding->operands[0].mem.segment == ZYDIS_REGISTER_GS &&
                                    out->target == VSYSCALL_OFFSET;
    if (decoding->word == 8 || out->target_kind != TARGET_DIRECT) {
        out->enters_kernel = decoding->word == 4 && out->is_helper_call;
        return;
    }
    struct bytes callee = decoding->viewer->view(decoding->viewer, out->target);
    if (callee.size >= 4 && callee.data[0] == OPCODE_MOVE && (callee.data[1] & 0xc7) == 0x04 &&
        callee.data[2] == 0x24 &&
        callee.data[3] == OPCODE_RETURN) { /* A pc thunk: mov reg, [esp] */
        out->is_helper_call = true;
        out->clobbered_slots = SLOT_BIT(callee.data[1] >> 3);
    }
}

/* The head of a PLT pushes GOT[1] and jumps through GOT[2], and a stub has pushed an index before
 * that. The resolver pops both, and goes on as if the stub had jumped to the function. */
static void describe_jump(struct x86_decoding *decoding) {
    struct instruction *out = decoding->out;
    describe_target(decoding);
    out->flow = FLOW_JUMP;
    const uint8_t push_slot[] = {OPCODE_INDIRECT, out->target ? 0x35 : 0xb3};
    if (out->target_kind == TARGET_SLOT &&
        code_is(decoding, out->address - 6, push_slot, sizeof push_slot))
        move_sp(decoding, 2 * decoding->word);
}

/* A stack probe loop ends with `cmp sp, limit` and a short `jne` back. */
static void describe_branch(struct x86_decoding *decoding) {
    struct instruction *out = decoding->out;
    describe_target(decoding);
    out->flow = FLOW_BRANCH;
    if (decoding->raw.mnemonic != ZYDIS_MNEMONIC_JNZ ||
        out->address - out->target > MAX_PROBE_LOOP_SIZE)
        return;
    size_t size = decoding->word == 8 ? 3 : 2;
    struct bytes compare = decoding->viewer->view(decoding->viewer, out->address - size);
    if (compare.size < size || compare.data[size - 2] != OPCODE_COMPARE ||
        (compare.data[size - 1] & 0xc7) != 0xc4 ||
        (size == 3 && (compare.data[0] & 0xfb) != PREFIX_WIDE))
        return;
    out->ends_probe_loop = true;
    out->probe_limit_slot = slot_of_number(
        decoding, (compare.data[size - 1] >> 3 & 7) | (size == 3 && (compare.data[0] & 4) ? 8 : 0));
}

/* Whether the instruction before is `mov [sp], reg`, as at the end of a retpoline. */
static bool follows_store_to_top(const struct x86_decoding *decoding) {
    size_t size = decoding->word == 8 ? 4 : 3;
    struct bytes store = decoding->viewer->view(decoding->viewer, decoding->out->address - size);
    return store.size >= size && (size == 3 || (store.data[0] & 0xfb) == PREFIX_WIDE) &&
           store.data[size - 3] == OPCODE_STORE && (store.data[size - 2] & 0xc7) == 0x04 &&
           store.data[size - 1] == 0x24;
}

/* A return to an address that was just stored is a tail call. i386's lazy binder stores its result
 * over a stack slot, reloads eax, and "returns" to that. */
static void describe_return(struct x86_decoding *decoding) {
    static const uint8_t binder_end[] = {0x89, 0x04, 0x24, 0x8b, 0x44, 0x24, 0x04};
    struct instruction *out = decoding->out;
    int popped_size = is_immediate(decoding, 0) ? (int)decoding->operands[0].imm.value.u : 0;
    if (popped_size > 0
            ? code_is(decoding, out->address - sizeof binder_end, binder_end, sizeof binder_end)
            : follows_store_to_top(decoding)) {
        out->flow = FLOW_JUMP;
        out->target_kind = TARGET_SLOT;
        move_sp(decoding, decoding->word + popped_size);
    } else {
        out->flow = FLOW_RETURN;
        out->popped_size = popped_size;
    }
}

bool x86_describe_flow(struct x86_decoding *decoding) {
    struct instruction *out = decoding->out;
    switch (decoding->raw.mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        describe_call(decoding);
        return true;
    case ZYDIS_MNEMONIC_JMP:
        describe_jump(decoding);
        return true;
    case ZYDIS_MNEMONIC_RET:
        describe_return(decoding);
        return true;
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
        out->enters_kernel = true;
        out->clobbered_slots = SLOT_BIT(decoding->arch->syscalls.result_slot);
        return true;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        out->flow = FLOW_TRAP;
        out->is_padding = decoding->raw.mnemonic == ZYDIS_MNEMONIC_INT3;
        return true;
    default:
        if (decoding->raw.meta.category != ZYDIS_CATEGORY_COND_BR || !is_immediate(decoding, 0))
            return false;
        describe_branch(decoding);
        return true;
    }
}
