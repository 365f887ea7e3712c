#include "modules/dwarf/line_table.h"

#include "modules/dwarf/line_files.h"

enum {
    ROWS_PER_MARK = 16
};

static bool read_header(struct line_table *table, const struct line_source *source) {
    struct line_program *program = &table->program;
    program->format = source->file->format;
    struct cursor header =
        cursor_at(source->file->sections[DWARF_LINE].bytes, source->offset, program->format);
    size_t offset_size = cursor_enter_record(&header);
    table->version = cursor_unsigned(&header, 2);
    if (table->version >= 5)
        cursor_bytes(&header, 2); /* The sizes of addresses and segments. */
    uint64_t header_size = cursor_unsigned(&header, offset_size);
    program->code = bytes_from(bytes_from(header.bytes, header.position), header_size);
    program->instruction_size = cursor_byte(&header);
    cursor_bytes(&header, table->version >= 4 ? 2 : 1); /* VLIW bundles, and is_stmt's default. */
    program->line_base = (int8_t)cursor_byte(&header);
    program->line_range = cursor_byte(&header);
    program->opcode_base = cursor_byte(&header);
    program->operand_counts = cursor_bytes(&header, (uint64_t)program->opcode_base - 1);
    if (table->version < 2 || table->version > 5 || program->line_range == 0 ||
        !program->code.data || program->code.size > UINT32_MAX)
        return false;
    line_files_read(table, &header, offset_size, source);
    return !header.failed;
}

/* Moves `position` to the next sequence. False if this one has rows but no end. */
static bool index_sequence(struct line_table *table, const struct elf_image *image,
                           uint32_t *position) {
    struct line_row row = line_sequence_start(*position);
    enum line_step step = line_program_skip(&table->program, &row, 1);
    bool has_rows = step == LINE_ROW;
    uint64_t start = row.address;
    bool is_live = elf_image_is_code(image, start);
    uint64_t first = table->marks->len;
    for (; step == LINE_ROW; step = line_program_skip(&table->program, &row, ROWS_PER_MARK)) {
        if (is_live)
            g_array_append_val(table->marks, row);
    }
    if (step == LINE_SEQUENCE_END && table->marks->len > first)
        range_index_add(&table->sequences, start, row.address, first << 32 | table->marks->len);
    *position = row.position;
    return step == LINE_SEQUENCE_END || !has_rows;
}

bool line_table_init(struct line_table *table, const struct line_source *source) {
    *table = (struct line_table){.compilation_directory = source->compilation_directory,
                                 .strings = source->strings,
                                 .directories = g_array_new(false, false, sizeof(struct line_file)),
                                 .files = g_array_new(false, false, sizeof(struct line_file)),
                                 .marks = g_array_new(false, false, sizeof(struct line_row))};
    bool is_sound = read_header(table, source);
    for (uint32_t position = 0; is_sound && position < table->program.code.size;)
        is_sound = index_sequence(table, source->image, &position);
    range_index_sort(&table->sequences);
    return is_sound;
}

void line_table_deinit(struct line_table *table) {
    g_array_unref(table->files);
    g_array_unref(table->directories);
    g_array_unref(table->marks);
    range_index_deinit(&table->sequences);
}

void line_table_find(struct line_table *table, uint64_t elf_address, struct source_frame *frame) {
    /* Functions that the linker folded together all keep their lines. It kept the first's code. */
    const struct range *sequence = range_index_find_lowest(&table->sequences, elf_address);
    if (!sequence)
        return;
    uint32_t first = sequence->value >> 32;
    const struct line_row *mark = &g_array_index(table->marks, struct line_row, first);
    for (size_t count = (uint32_t)sequence->value - first; count > 1; count -= count / 2) {
        if (mark[count / 2].address <= elf_address)
            mark += count / 2;
    }
    struct line_row row = line_program_find(&table->program, *mark, elf_address);
    frame->file = line_table_path(table, row.file);
    frame->line = row.line;
    frame->column = row.column;
}

size_t line_table_size(const struct line_table *table) {
    return table->marks->len * sizeof(struct line_row) + range_index_size(&table->sequences) +
           (table->files->len + table->directories->len) * sizeof(struct line_file);
}
