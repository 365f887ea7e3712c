#include "modules/line_table.h"

#include "modules/line_files.h"

#include <dwarf.h>

struct line_row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
    uint32_t column;
    uint32_t sequence_length; /* In a sequence's first row. */
};

struct program {
    struct line_table *table;
    const struct elf_image *image;
    struct cursor code;
    uint8_t instruction_size;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    struct bytes operand_counts;
    struct line_row state;
    size_t sequence_start;
};

static const struct line_row first_state = {.file = 1, .line = 1};

static void add_row(struct program *program) {
    struct line_table *table = program->table;
    /* Of several rows for one address, the last describes the instruction. */
    if (table->row_count > program->sequence_start &&
        table->rows[table->row_count - 1].address == program->state.address)
        table->row_count--;
    if (table->row_count == table->row_capacity) {
        table->row_capacity = MAX(64, table->row_capacity * 2);
        table->rows = g_renew(struct line_row, table->rows, table->row_capacity);
    }
    table->rows[table->row_count++] = program->state;
}

static void end_sequence(struct program *program) {
    struct line_table *table = program->table;
    size_t first = program->sequence_start;
    if (table->row_count > first && elf_image_is_code(program->image, table->rows[first].address)) {
        table->rows[first].sequence_length = (uint32_t)(table->row_count - first);
        range_index_add(&table->sequences, table->rows[first].address, program->state.address,
                        first);
    } else {
        table->row_count = first;
    }
    program->sequence_start = table->row_count;
    program->state = first_state;
}

static void advance(struct program *program, uint64_t instructions) {
    program->state.address += instructions * program->instruction_size;
}

static void run_extended_operation(struct program *program) {
    struct bytes bytes = cursor_bytes(&program->code, cursor_uleb128(&program->code));
    struct cursor operation = cursor_at(bytes, 0, program->code.format);
    uint8_t opcode = cursor_byte(&operation);
    if (opcode == DW_LNE_end_sequence)
        end_sequence(program);
    else if (opcode == DW_LNE_set_address && cursor_left(&operation) <= sizeof(uint64_t))
        program->state.address = cursor_unsigned(&operation, cursor_left(&operation));
}

static void run_standard_operation(struct program *program, uint8_t opcode) {
    struct cursor *code = &program->code;
    switch (opcode) {
    case DW_LNS_copy:
        add_row(program);
        break;
    case DW_LNS_advance_pc:
        advance(program, cursor_uleb128(code));
        break;
    case DW_LNS_advance_line:
        program->state.line += (uint32_t)cursor_sleb128(code);
        break;
    case DW_LNS_set_file:
        program->state.file = (uint32_t)cursor_uleb128(code);
        break;
    case DW_LNS_set_column:
        program->state.column = (uint32_t)cursor_uleb128(code);
        break;
    case DW_LNS_const_add_pc:
        advance(program, (UINT8_MAX - program->opcode_base) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        program->state.address += cursor_unsigned(code, 2);
        break;
    default:
        for (unsigned i = 0; i < program->operand_counts.data[opcode - 1]; i++)
            cursor_uleb128(code);
    }
}

static void run(struct program *program) {
    while (cursor_left(&program->code) > 0) {
        uint8_t opcode = cursor_byte(&program->code);
        if (opcode >= program->opcode_base) {
            int step = opcode - program->opcode_base;
            advance(program, step / program->line_range);
            program->state.line += program->line_base + step % program->line_range;
            add_row(program);
        } else if (opcode == 0) {
            run_extended_operation(program);
        } else {
            run_standard_operation(program, opcode);
        }
    }
}

static bool read_header(struct program *program, const struct line_source *source) {
    struct cursor header =
        cursor_at(source->file->sections[DWARF_LINE].bytes, source->offset, source->file->format);
    size_t offset_size = cursor_enter_record(&header);
    unsigned version = program->table->version = cursor_unsigned(&header, 2);
    if (version >= 5)
        cursor_bytes(&header, 2); /* The sizes of addresses and segments. */
    uint64_t header_size = cursor_unsigned(&header, offset_size);
    program->code = header;
    cursor_bytes(&program->code, header_size);
    program->instruction_size = cursor_byte(&header);
    cursor_bytes(&header, version >= 4 ? 2 : 1); /* VLIW bundles, and the default of is_stmt. */
    program->line_base = (int8_t)cursor_byte(&header);
    program->line_range = cursor_byte(&header);
    program->opcode_base = cursor_byte(&header);
    program->operand_counts = cursor_bytes(&header, (uint64_t)program->opcode_base - 1);
    if (version < 2 || version > 5 || program->line_range == 0)
        return false;
    line_files_read(program->table, &header, offset_size, source);
    return !header.failed;
}

bool line_table_init(struct line_table *table, const struct line_source *source) {
    *table = (struct line_table){.compilation_directory = source->compilation_directory,
                                 .directories = g_array_new(false, false, sizeof(struct line_file)),
                                 .files = g_array_new(false, false, sizeof(struct line_file))};
    struct program program = {.table = table, .image = source->image, .state = first_state};
    if (!read_header(&program, source))
        return false;
    run(&program);
    range_index_sort(&table->sequences);
    return !program.code.failed && program.sequence_start == table->row_count;
}

void line_table_deinit(struct line_table *table) {
    for (size_t i = 0; i < table->files->len; i++)
        g_free(g_array_index(table->files, struct line_file, i).path);
    g_array_unref(table->files);
    g_array_unref(table->directories);
    g_free(table->rows);
    range_index_deinit(&table->sequences);
}

void line_table_find(struct line_table *table, uint64_t elf_address, struct source_frame *frame) {
    const struct range *sequence = range_index_find(&table->sequences, elf_address, NULL);
    if (!sequence)
        return;
    const struct line_row *row = &table->rows[sequence->value];
    for (size_t count = row->sequence_length; count > 1; count -= count / 2) {
        if (row[count / 2].address <= elf_address)
            row += count / 2;
    }
    frame->file = line_table_path(table, row->file);
    frame->line = row->line;
    frame->column = row->column;
}

size_t line_table_size(const struct line_table *table) {
    return table->row_capacity * sizeof *table->rows + range_index_size(&table->sequences) +
           (table->files->len + table->directories->len) * sizeof(struct line_file);
}
