#include "cfi/ehabi.h"

enum {
    ENTRY_SIZE = 8,
    CANNOT_UNWIND = 1,
    MAX_OPCODES = 3 + 255 * 4,
    MAX_FRAME_SIZE = 1 << 30,
    SP = 13,
    LR = 14,
    PC = 15,
};

#define COMPACT_MODEL UINT32_C(0x80000000)

static uint32_t index_word(const struct ehabi_table *table, uint64_t offset) {
    struct cursor cursor = cursor_at(table->index, offset, table->format);
    return (uint32_t)cursor_word(&cursor);
}

/* The words of the index hold 31-bit distances from themselves. */
static uint64_t index_pointer(const struct ehabi_table *table, uint64_t offset) {
    int32_t distance = (int32_t)(index_word(table, offset) << 1) / 2;
    return word_wrap(table->format, table->index_address + offset + (uint64_t)distance);
}

static size_t unpack(uint8_t *opcodes, uint64_t word, size_t count) {
    number_encode(opcodes, count, true, word);
    return count;
}

/* Returns their number, or 0. Every personality routine of gcc and clang has them in one layout. */
static size_t read_opcodes(const struct ehabi_table *table, uint64_t offset,
                           uint8_t opcodes[MAX_OPCODES]) {
    uint64_t word = index_word(table, offset);
    uint64_t address = index_pointer(table, offset);
    bool is_inline = word & COMPACT_MODEL;
    if (word == CANNOT_UNWIND ||
        (!is_inline && !reader_word(table->image, address, table->format, &word)))
        return 0;
    if (word >> 24 == 0x80)
        return unpack(opcodes, word, 3);
    bool has_routine = !(word & COMPACT_MODEL);
    if (is_inline || word >> 24 > 0x82 ||
        (has_routine && !reader_word(table->image, address += 4, table->format, &word)))
        return 0;
    size_t count = unpack(opcodes, word, has_routine ? 3 : 2);
    for (size_t more = word >> count * 8 & 0xff; more > 0; more--) {
        if (!reader_word(table->image, address += 4, table->format, &word))
            return 0;
        count += unpack(opcodes + count, word, 4);
    }
    return count;
}

/* While the opcodes run, the CFA's rule is the virtual sp, and offsets are from its base. */
static bool pop(struct cfi_row *row, unsigned columns) {
    if (cfi_row_rule(row, SP)) /* The virtual sp is now a word from memory. */
        return false;
    for (unsigned column = 0; column <= PC; column++) {
        if (columns >> column & 1) {
            cfi_row_set(row, (struct cfi_rule){CFI_AT_CFA, column, .offset = row->cfa.offset});
            row->cfa.offset += 4;
        }
    }
    return columns != 0;
}

static bool skip(struct cfi_row *row, int64_t size) {
    row->cfa.offset += size;
    return size != 0 && !cfi_row_rule(row, SP);
}

/* The operand that picks among four registers; 0 if it is one of the spare ones. */
static unsigned read_mask(struct cursor *code) {
    uint8_t mask = cursor_byte(code);
    return mask < 16 ? mask : 0;
}

/* Those that pop floating-point and vector registers, of which only the size matters. */
static bool run_rare(struct cfi_row *row, uint8_t opcode, struct cursor *code) {
    if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9)
        return skip(row, (cursor_byte(code) % 16 + 1) * 8 + (opcode == 0xb3 ? 4 : 0));
    if (opcode == 0xc7)
        return skip(row, INT64_C(4) * __builtin_popcount(read_mask(code)));
    if (opcode >= 0xb8 && opcode <= 0xd7 && opcode / 8 != 0xc8 / 8)
        return skip(row, (opcode % 8 + 1) * 8 + (opcode < 0xc0 ? 4 : 0));
    return false;
}

static bool run(struct cfi_row *row, uint8_t opcode, struct cursor *code) {
    if (opcode < 0x80)
        return skip(row, (opcode & 0x40 ? INT64_C(-4) : 4) * (opcode % 64 + 1));
    if (opcode < 0x90)
        return pop(row, ((opcode % 16) << 8 | cursor_byte(code)) << 4);
    if (opcode < 0xa0) {
        row->cfa = (struct cfi_rule){CFI_REGISTER_PLUS, .base = opcode % 16};
        return row->rule_count == 0 && opcode % 16 != SP && opcode % 16 != PC;
    }
    if (opcode < 0xb0)
        return pop(row, ((2U << opcode % 8) - 1) << 4 | (opcode & 8 ? 1U << LR : 0));
    if (opcode == 0xb1)
        return pop(row, read_mask(code));
    if (opcode != 0xb2)
        return run_rare(row, opcode, code);
    uint64_t words = cursor_uleb128(code);
    return words < MAX_FRAME_SIZE && skip(row, 0x204 + (int64_t)words * 4);
}

bool ehabi_find(const struct ehabi_table *table, uint64_t elf_address, struct cfi_row *row) {
    size_t count = table->index.size / ENTRY_SIZE;
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index_pointer(table, middle * ENTRY_SIZE) > elf_address)
            high = middle;
        else
            low = middle + 1;
    }
    uint8_t opcodes[MAX_OPCODES];
    size_t size = low > 0 ? read_opcodes(table, low * ENTRY_SIZE - 4, opcodes) : 0;
    if (size == 0)
        return false;
    memset(row, 0, offsetof(struct cfi_row, rules));
    row->source = CFI_SOURCE_EHABI;
    row->start = row->function_start = index_pointer(table, (low - 1) * ENTRY_SIZE);
    row->end = row->function_end =
        low < count ? index_pointer(table, low * ENTRY_SIZE) : UINT32_MAX;
    row->cfa = (struct cfi_rule){CFI_REGISTER_PLUS, .base = SP};
    struct cursor code = cursor_at((struct bytes){opcodes, size}, 0, table->format);
    for (uint8_t opcode; cursor_left(&code) > 0 && (opcode = cursor_byte(&code)) != 0xb0;) {
        if (!run(row, opcode, &code))
            return false;
    }
    for (size_t i = 0; i < row->rule_count; i++)
        row->rules[i].offset -= row->cfa.offset;
    row->return_column = cfi_row_rule(row, PC) ? PC : LR;
    return !code.failed;
}
