/* Runs a DWARF line program, a row at a time. Running can start again from any row. */
#pragma once

#include "support/cursor.h"

struct line_program {
    struct bytes code;
    struct data_format format;
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range; /* Not 0. */
    uint8_t opcode_base;
    struct bytes operand_counts; /* One for each opcode from 1 to `opcode_base` - 1. */
};

struct line_row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
    uint32_t column;
    uint32_t position; /* Of the operation that follows the row. */
};

enum line_step {
    LINE_ROW,
    LINE_SEQUENCE_END, /* Of the row, only the address and position have a meaning. */
    LINE_PROGRAM_END,
};

/* The state before the sequence that starts at `position`. */
static inline struct line_row line_sequence_start(uint32_t position) {
    return (struct line_row){.file = 1, .line = 1, .position = position};
}

/* Moves `row` on by `count` rows, or to the end of its sequence or of the program. */
enum line_step line_program_skip(const struct line_program *program, struct line_row *row,
                                 size_t count);

/* The last row of the sequence, from `row` on, that is not past the address. */
struct line_row line_program_find(const struct line_program *program, struct line_row row,
                                  uint64_t elf_address);
