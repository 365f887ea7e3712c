#include "unwind/arch/powerpc.h"

enum {
    NOP = 0x60000000,
    RETURN = 0x4e800020,
    SPECIAL_LR = 0x100, /* With the halves of the number swapped, as instructions have them. */
    SPECIAL_CTR = 0x120,
    MAX_TABLE_SIZE = 4096,
    MAX_CASE_DISTANCE = 1 << 20,
    TRACEBACK_SIZE = 12,
};

#define SAVE_LINK 0xf8010010 /* std r0, 16(r1) */

struct decoding {
    const struct arch *arch;
    const struct code_viewer *viewer;
    struct instruction *out;
    uint32_t word;
    int first; /* The register fields. */
    int second;
    int third;
};

static uint32_t word_near(const struct decoding *decoding, int64_t distance) {
    return peek_word(decoding->arch, decoding->viewer, decoding->out->address + distance);
}

/* As a base, r0 stands for zero. */
static int base_of(const struct decoding *decoding) {
    return decoding->second == 0 ? NO_SLOT : decoding->second;
}

static bool is_extended(uint32_t word, int operation) {
    return bits(word, 31, 26) == 31 && bits(word, 10, 1) == operation;
}

static bool is_conditional(const struct decoding *decoding) {
    return (decoding->first & 0x14) != 0x14;
}

/* Small code calls a routine to save or restore the registers from one up to the last, and maybe
 * the link register too. No function does so little. */
static bool is_save_routine(const struct decoding *decoding, uint64_t address) {
    uint32_t first = peek_word(decoding->arch, decoding->viewer, address);
    uint64_t last = address + (uint64_t)(31 - bits(first, 25, 21)) * 4;
    if (bits(first, 31, 26) < 32 || bits(first, 25, 21) < 14 || signed_bits(first, 15, 0) >= 0)
        return false;
    uint32_t after = peek_word(decoding->arch, decoding->viewer, last + 4);
    return peek_word(decoding->arch, decoding->viewer, last) >> 16 == (first >> 16 | 31 << 5) &&
           (after == RETURN || (after == SAVE_LINK &&
                                peek_word(decoding->arch, decoding->viewer, last + 8) == RETURN));
}

static void decode_branch(const struct decoding *decoding, int64_t distance, bool has_condition) {
    struct instruction *out = decoding->out;
    uint64_t target = (bit(decoding->word, 1) ? 0 : out->address) + distance;
    bool links = bit(decoding->word, 0);
    /* Code finds its own address by a call to the next instruction, or past a word of data. */
    if (links && !has_condition && (distance == 4 || bits(decoding->word, 31, 26) == 16)) {
        clobber(out, PPC_LR);
        out->size = distance > 0 && distance <= MAX_INSTRUCTION_SIZE ? distance : 4;
        return;
    }
    go_to(out, links ? FLOW_CALL : has_condition ? FLOW_BRANCH : FLOW_JUMP, target);
    out->skip_target = links && has_condition ? out->address + 4 : 0;
    if (links && is_save_routine(decoding, target)) {
        out->is_helper_call = out->runs_in_frame = true;
        clobber(out, PPC_LR);
    }
    uint32_t before = has_condition ? word_near(decoding, -4) : 0;
    if (is_extended(before, 0) && bits(before, 20, 16) == PPC_SP)
        end_probe_loop(out, bits(before, 15, 11));
}

/* Stubs and tail calls load the address into r11 or r12. A switch adds it up. */
static bool leaves_function(const struct decoding *decoding) {
    for (int64_t distance = -4; distance >= -16; distance -= 4) {
        uint32_t word = word_near(decoding, distance);
        if (is_extended(word, 467) && bits(word, 20, 11) == SPECIAL_CTR)
            return (bits(word, 25, 21) == 11 || bits(word, 25, 21) == 12) &&
                   !is_extended(word_near(decoding, distance - 4), 266);
    }
    return false;
}

/* In 64-bit code, a switch's table of distances follows its jump. */
static void take_in_table(const struct decoding *decoding) {
    struct instruction *out = decoding->out;
    for (; out->size < MAX_TABLE_SIZE; out->size += 4) {
        int32_t entry = (int32_t)word_near(decoding, (int64_t)out->size);
        if (entry == 0 || entry % 4 != 0 || entry > MAX_CASE_DISTANCE || entry < -MAX_CASE_DISTANCE)
            return;
    }
}

static void decode_register_branch(const struct decoding *decoding) {
    struct instruction *out = decoding->out;
    int operation = bits(decoding->word, 10, 1);
    if (operation != 16 && operation != 528)
        return;
    out->skip_target = is_conditional(decoding) ? out->address + 4 : 0;
    if (bit(decoding->word, 0)) {
        go_through_register(out, FLOW_CALL);
    } else if (operation == 16) {
        return_through(decoding->arch, out, PPC_LR);
    } else if (leaves_function(decoding)) {
        go_to_other_function(out);
    } else {
        go_through_register(out, FLOW_JUMP);
        take_in_table(decoding);
    }
}

/* Operations of one kind share the low five bits of their numbers. */
static void clobber_result(const struct decoding *decoding, int operation) {
    int family = operation % 32;
    bool is_load = (family == 20 || family == 21 || family == 23) && !(operation & 0x280);
    if ((family >= 8 && family <= 11) || family == 15 || is_load || operation == 19)
        clobber(decoding->out, decoding->first);
    else if (family == 24 || (family >= 26 && family <= 28))
        clobber(decoding->out, decoding->second);
}

static void decode_extended(const struct decoding *decoding) {
    struct instruction *out = decoding->out;
    int operation = bits(decoding->word, 10, 1);
    int special = bits(decoding->word, 20, 11);
    int special_slot = special == SPECIAL_LR ? PPC_LR : special == SPECIAL_CTR ? PPC_CTR : NO_SLOT;
    if (operation == 444 && decoding->first == decoding->third) { /* mr */
        emit_set(out, decoding->second, decoding->first, 0);
    } else if (operation == 266) { /* add */
        emit_indexed(out, EFFECT_SET, decoding->first, decoding->second, decoding->third, 1);
    } else if (operation == 40) { /* subf */
        emit_indexed(out, EFFECT_SET, decoding->first, decoding->third, decoding->second, -1);
    } else if (operation == 181 || operation == 183) { /* stdux, stwux */
        emit_indexed(out, EFFECT_STORE, decoding->first, decoding->second, decoding->third, 1);
        emit_indexed(out, EFFECT_SET, decoding->second, decoding->second, decoding->third, 1);
    } else if (operation == 339 && special_slot != NO_SLOT) {
        emit_set(out, decoding->first, special_slot, 0);
    } else if (operation == 339) {
        clobber(out, decoding->first);
    } else if (operation == 467) {
        emit_set(out, special_slot, decoding->first, 0);
    } else if (operation == 4 && decoding->first == 31) {
        out->flow = FLOW_TRAP;
    } else {
        clobber_result(decoding, operation);
    }
}

static void decode_memory(const struct decoding *decoding, int opcode) {
    struct instruction *out = decoding->out;
    bool is_double = opcode == 58 || opcode == 62;
    int64_t offset = signed_bits(decoding->word, 15, 0) & (is_double ? ~3 : ~0);
    bool is_load = is_double ? opcode == 58 : !(opcode & 4);
    bool is_word = decoding->arch->format.word_size == 8 ? is_double && !bit(decoding->word, 1)
                                                         : (opcode & ~5) == 32;
    if (opcode == 46 || opcode == 47) {
        emit_many(out, opcode == 46, SLOT_RANGE(decoding->first, 31), base_of(decoding), offset);
        return;
    }
    if (is_word)
        emit_move(out, is_load, decoding->first, base_of(decoding), offset);
    else if (is_load && (opcode < 48 || is_double))
        clobber(out, decoding->first);
    if (is_double ? bits(decoding->word, 1, 0) == 1 : opcode % 2 && opcode < 56)
        emit_set(out, decoding->second, decoding->second, offset);
}

/* A word of zeros starts the traceback table that follows a function. */
static void decode_data(const struct decoding *decoding) {
    struct instruction *out = decoding->out;
    uint64_t next = out->address + 4;
    struct bytes version = decoding->viewer->view(decoding->viewer, next);
    out->flow = FLOW_TRAP;
    out->is_padding = true;
    if (decoding->word == 0 && decoding->arch->format.word_size == 8 && version.size > 0 &&
        version.data[0] == 0 && word_near(decoding, 4) != 0)
        out->size = TRACEBACK_SIZE;
}

/* The linker may turn the nop after a call into a reload of r2. */
static bool is_filler(const struct decoding *decoding) {
    uint32_t before = word_near(decoding, -4);
    return !(decoding->arch->format.word_size == 8 && bits(before, 31, 26) == 18 && bit(before, 0));
}

static void decode_with_immediate(const struct decoding *decoding, int opcode) {
    struct instruction *out = decoding->out;
    int64_t amount = signed_bits(decoding->word, 15, 0);
    if (opcode == 14 || opcode == 15)
        emit_set(out, decoding->first, base_of(decoding), opcode == 15 ? amount * 65536 : amount);
    else if (opcode == 24 && amount == 0 && decoding->first == decoding->second)
        out->is_padding = is_filler(decoding);
    else if (opcode == 24)
        emit_simple(out, EFFECT_XOR, decoding->second, decoding->first, amount & 0xffff);
    else if (opcode >= 20)
        clobber(out, decoding->second);
    else if (opcode == 7 || opcode == 8 || opcode == 12 || opcode == 13)
        clobber(out, decoding->first);
}

bool powerpc_decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                    struct instruction *out) {
    uint32_t word;
    if (!begin_word(arch, viewer, address, out, &word))
        return false;
    struct decoding decoding = {
        arch, viewer, out, word, bits(word, 25, 21), bits(word, 20, 16), bits(word, 15, 11)};
    int opcode = bits(word, 31, 26);
    switch (opcode) {
    case 0:
        decode_data(&decoding);
        break;
    case 1: /* A prefix. */
        out->size = 8;
        break;
    case 16:
        decode_branch(&decoding, signed_bits(word, 15, 2) * 4, is_conditional(&decoding));
        break;
    case 17: /* sc, or scv, which links. */
        out->enters_kernel = true;
        out->clobbered_slots = SLOT_BIT(0) | SLOT_BIT(3) | (bit(word, 1) ? 0 : SLOT_BIT(PPC_LR));
        break;
    case 18:
        decode_branch(&decoding, signed_bits(word, 25, 2) * 4, false);
        break;
    case 19:
        decode_register_branch(&decoding);
        break;
    case 31:
        decode_extended(&decoding);
        break;
    default:
        if (opcode < 31)
            decode_with_immediate(&decoding, opcode);
        else
            decode_memory(&decoding, opcode);
    }
    return true;
}
