#include "unwind/arch/x86.h"

#include <Zydis/Zydis.h>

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

const uint8_t x86_call_sizes[] = {5, 2, 3, 6, 7, 4, 8, 0};

struct decoding {
    const struct arch *arch;
    const struct code_viewer *viewer;
    ZydisDecodedInstruction raw;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct instruction *out;
    int word;
};

static bool decode_raw(struct decoding *decoding, uint64_t address) {
    bool is_wide = decoding->word == 8;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, is_wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32,
                     is_wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    struct bytes code = decoding->viewer->view(decoding->viewer, address);
    return code.size > 0 &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code.data, code.size, &decoding->raw,
                                               decoding->operands));
}

/* `number` is as the instruction encodes it. DWARF has them in another order on x86-64. */
static int slot_of_number(const struct decoding *decoding, int number) {
    static const int8_t wide_slots[] = {0, 2, 1, 3, 7, 6, 4, 5};
    return decoding->word == 8 && number < 8 ? wide_slots[number] : number;
}

/* The slot of the general register that holds `name`, or NO_SLOT. */
static int slot_of(const struct decoding *decoding, ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return NO_SLOT;
    return slot_of_number(decoding, (int)whole - ZYDIS_REGISTER_RAX);
}

static int register_operand(const struct decoding *decoding, size_t index, bool must_be_whole) {
    const ZydisDecodedOperand *operand = &decoding->operands[index];
    bool fits = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                (!must_be_whole || operand->size == decoding->word * 8);
    return fits ? slot_of(decoding, operand->reg.value) : NO_SLOT;
}

/* The base of an operand of the form [base + displacement], or NO_SLOT. */
static int memory_operand(const struct decoding *decoding, size_t index) {
    const ZydisDecodedOperand *operand = &decoding->operands[index];
    bool fits =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
        operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS;
    return fits ? slot_of(decoding, operand->mem.base) : NO_SLOT;
}

static bool is_top_word(const struct decoding *decoding, size_t index) {
    return memory_operand(decoding, index) == decoding->arch->sp_slot &&
           decoding->operands[index].mem.disp.value == 0;
}

static bool is_immediate(const struct decoding *decoding, size_t index) {
    return decoding->operands[index].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

/* Returns true, so that a rule can end with it. */
static bool add(struct decoding *decoding, struct effect effect) {
    decoding->out->effects[decoding->out->effect_count++] = effect;
    return true;
}

static bool move_sp(struct decoding *decoding, int64_t distance) {
    int sp = decoding->arch->sp_slot;
    return add(decoding, (struct effect){EFFECT_SET, sp, sp, distance});
}

static bool push(struct decoding *decoding, int slot) {
    int size = decoding->raw.operand_width / 8;
    add(decoding, (struct effect){EFFECT_STORE, slot, decoding->arch->sp_slot, -size});
    return move_sp(decoding, -size);
}

static bool pop(struct decoding *decoding, int slot) {
    if (slot != NO_SLOT)
        add(decoding, (struct effect){EFFECT_LOAD, slot, decoding->arch->sp_slot, 0});
    return slot == decoding->arch->sp_slot || move_sp(decoding, decoding->raw.operand_width / 8);
}

static bool describe_move(struct decoding *decoding) {
    const ZydisDecodedOperand *operands = decoding->operands;
    int to = register_operand(decoding, 0, true);
    int from = register_operand(decoding, 1, true);
    if (to != NO_SLOT && from != NO_SLOT)
        return add(decoding, (struct effect){EFFECT_SET, to, from, 0});
    if (to != NO_SLOT && memory_operand(decoding, 1) != NO_SLOT)
        return add(decoding, (struct effect){EFFECT_LOAD, to, memory_operand(decoding, 1),
                                             operands[1].mem.disp.value});
    if (from != NO_SLOT && memory_operand(decoding, 0) != NO_SLOT)
        return add(decoding, (struct effect){EFFECT_STORE, from, memory_operand(decoding, 0),
                                             operands[0].mem.disp.value});
    /* Constants matter only as sizes and system call numbers, and musl sets one with `mov al`. */
    to = register_operand(decoding, 0, false);
    return to != NO_SLOT && is_immediate(decoding, 1) &&
           add(decoding, (struct effect){EFFECT_SET, to, NO_SLOT, operands[1].imm.value.s});
}

static bool describe_arithmetic(struct decoding *decoding) {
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
        return base != NO_SLOT && add(decoding, (struct effect){EFFECT_SET, left, base, offset});
    }
    if (is_immediate(decoding, 1)) {
        int64_t amount = decoding->operands[1].imm.value.s;
        return add(decoding, (struct effect){EFFECT_SET, left, left,
                                             mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount});
    }
    return mnemonic == ZYDIS_MNEMONIC_SUB && right != NO_SLOT &&
           add(decoding,
               (struct effect){EFFECT_SET, left, left, .index = right, .index_scale = -1});
}

/* False if all that can be said is which registers it writes. */
static bool describe_data(struct decoding *decoding) {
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
        add(decoding, (struct effect){EFFECT_STORE, arch->fp_slot, arch->sp_slot, -decoding->word});
        add(decoding, (struct effect){EFFECT_SET, arch->fp_slot, arch->sp_slot, -decoding->word});
        return move_sp(decoding, -decoding->word - (int64_t)decoding->operands[0].imm.value.u);
    case ZYDIS_MNEMONIC_LEAVE:
        add(decoding, (struct effect){EFFECT_SET, arch->sp_slot, arch->fp_slot, 0});
        return pop(decoding, arch->fp_slot);
    case ZYDIS_MNEMONIC_NOP:
        return decoding->out->is_padding = true;
    default:
        return false;
    }
}

static bool code_is(const struct decoding *decoding, uint64_t address, const uint8_t *pattern,
                    size_t size) {
    struct bytes code = decoding->viewer->view(decoding->viewer, address);
    return code.size >= size && memcmp(code.data, pattern, size) == 0;
}

static void describe_target(struct decoding *decoding) {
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
static bool takes_top_word(const struct decoding *decoding, uint64_t address) {
    struct decoding next = *decoding;
    return decode_raw(&next, address) && (next.raw.mnemonic == ZYDIS_MNEMONIC_POP ||
                                          (next.raw.operand_count_visible == 2 &&
                                           (is_top_word(&next, 0) || is_top_word(&next, 1))));
}

/* A retpoline calls over a trap for the branch predictor, to code that drops the address that was
 * pushed or replaces it, and returns. So it is a jump that pushes a word. */
static bool is_retpoline(const struct decoding *decoding, uint64_t return_address) {
    static const uint8_t trap[] = {0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb}; /* pause; lfence; jmp */
    return code_is(decoding, return_address, trap, sizeof trap);
}

static void describe_call(struct decoding *decoding) {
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
static void describe_jump(struct decoding *decoding) {
    struct instruction *out = decoding->out;
    describe_target(decoding);
    out->flow = FLOW_JUMP;
    const uint8_t push_slot[] = {OPCODE_INDIRECT, out->target ? 0x35 : 0xb3};
    if (out->target_kind == TARGET_SLOT &&
        code_is(decoding, out->address - 6, push_slot, sizeof push_slot))
        move_sp(decoding, 2 * decoding->word);
}

/* A stack probe loop ends with `cmp sp, limit` and a short `jne` back. */
static void describe_branch(struct decoding *decoding) {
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
static bool follows_store_to_top(const struct decoding *decoding) {
    size_t size = decoding->word == 8 ? 4 : 3;
    struct bytes store = decoding->viewer->view(decoding->viewer, decoding->out->address - size);
    return store.size >= size && (size == 3 || (store.data[0] & 0xfb) == PREFIX_WIDE) &&
           store.data[size - 3] == OPCODE_STORE && (store.data[size - 2] & 0xc7) == 0x04 &&
           store.data[size - 1] == 0x24;
}

/* A return to an address that was just stored is a tail call. i386's lazy binder stores its result
 * over a stack slot, reloads eax, and "returns" to that. */
static void describe_return(struct decoding *decoding) {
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

/* False if control just goes on to the next instruction. */
static bool describe_flow(struct decoding *decoding) {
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

bool x86_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                struct instruction *instruction) {
    struct decoding decoding;
    decoding.arch = arch;
    decoding.viewer = viewer;
    decoding.out = instruction;
    decoding.word = arch->format.word_size;
    if (!decode_raw(&decoding, address))
        return false;
    *instruction = (struct instruction){.address = address, .size = decoding.raw.length};
    static const uint8_t filler[] = {0, 0}; /* Zeros fill gaps in code. */
    if (decoding.raw.opcode == 0 && code_is(&decoding, address, filler, sizeof filler)) {
        *instruction =
            (struct instruction){address, .size = 1, .flow = FLOW_TRAP, .is_padding = true};
        return true;
    }
    if (describe_flow(&decoding) || describe_data(&decoding))
        return true;
    for (size_t i = 0; i < decoding.raw.operand_count; i++) {
        int slot = register_operand(&decoding, i, false);
        if (slot != NO_SLOT && (decoding.operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            instruction->clobbered_slots |= SLOT_BIT(slot);
    }
    return true;
}
