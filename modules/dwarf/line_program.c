#include "modules/dwarf/line_program.h"

#include <dwarf.h>

static void advance(const struct line_program *program, struct line_row *row,
                    uint64_t instructions) {
    row->address += instructions * program->instruction_size;
}

/* True if it ends the sequence. */
static bool run_extended_operation(struct cursor *code, struct line_row *row) {
    struct cursor operation = cursor_at(cursor_bytes(code, cursor_uleb128(code)), 0, code->format);
    uint8_t opcode = cursor_byte(&operation);
    if (opcode == DW_LNE_set_address && cursor_left(&operation) <= sizeof(uint64_t))
        row->address = cursor_unsigned(&operation, cursor_left(&operation));
    return opcode == DW_LNE_end_sequence;
}

static inline void run_standard_operation(const struct line_program *program, struct cursor *code,
                                          struct line_row *row, uint8_t opcode) {
    switch (opcode) {
    case DW_LNS_advance_pc:
        advance(program, row, cursor_uleb128(code));
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb128(code);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_uleb128(code);
        break;
    case DW_LNS_set_column:
        row->column = (uint32_t)cursor_uleb128(code);
        break;
    case DW_LNS_const_add_pc:
        advance(program, row, (UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_unsigned(code, 2);
        break;
    default:
        for (unsigned i = 0; i < program->operand_counts.data[opcode - 1]; i++)
            cursor_uleb128(code);
    }
}

static inline enum line_step next_row(const struct line_program *program, struct cursor *code,
                                      struct line_row *row) {
    while (cursor_left(code) > 0) {
        uint8_t opcode = cursor_byte(code);
        if (opcode >= program->opcode_base) {
            uint8_t step = opcode - program->opcode_base;
            advance(program, row, step / program->line_range);
            row->line += program->line_base + step % program->line_range;
            return LINE_ROW;
        }
        if (opcode == DW_LNS_copy)
            return LINE_ROW;
        if (opcode != 0)
            run_standard_operation(program, code, row, opcode);
        else if (run_extended_operation(code, row))
            return LINE_SEQUENCE_END;
    }
    return LINE_PROGRAM_END;
}

enum line_step line_program_skip(const struct line_program *program, struct line_row *row,
                                 size_t count) {
    struct cursor code = cursor_at(program->code, row->position, program->format);
    enum line_step step = LINE_ROW;
    for (size_t i = 0; i < count && step == LINE_ROW; i++)
        step = next_row(program, &code, row);
    row->position = (uint32_t)code.position;
    return step;
}

struct line_row line_program_find(const struct line_program *program, struct line_row row,
                                  uint64_t elf_address) {
    struct cursor code = cursor_at(program->code, row.position, program->format);
    struct line_row next = row;
    while (next_row(program, &code, &next) == LINE_ROW && next.address <= elf_address)
        row = next;
    return row;
}
