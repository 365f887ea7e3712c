#include "modules/symbols/go_table.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* Places in the runtime's own types. */
enum {
    MODULE_TEXT_WORD = 22,
    MODULE_DATA_WORD = 38, /* Go 1.20 put two words before it. */
    FUNCTION_NAME = 4,
    FUNCTION_FILES = 20,
    FUNCTION_LINES = 24,
    FUNCTION_TABLE_COUNT = 28,
    FUNCTION_UNIT = 32,
    FUNCTION_SIZE = 40, /* Go 1.20 added four bytes. Its last byte counts the data. */
    TABLE_OF_INLINED_CALLS = 2,
    DATA_OF_INLINED_CALLS = 3,
};

struct function {
    struct bytes record;
    uint64_t start;
    uint64_t end;
};

static uint64_t number_at(const struct go_table *table, struct bytes bytes, uint64_t offset,
                          size_t size) {
    struct cursor cursor = cursor_at(bytes, offset, table->image->format);
    return cursor_unsigned(&cursor, size);
}

/* `module` may be the runtime's moduledata, which starts with the addresses of the table's header
 * and of its names. */
static bool read_module(struct go_table *table, struct cursor module) {
    uint64_t start = module.position;
    uint64_t address = cursor_word(&module);
    struct cursor header = cursor_at(elf_image_view(table->image, address), 0, module.format);
    uint64_t magic = cursor_unsigned(&header, 4);
    if (magic != MAGIC_1_18 && magic != MAGIC_1_20)
        return false;
    table->is_before_1_20 = magic == MAGIC_1_18;
    cursor_bytes(&header, 2);
    table->instruction_size = cursor_byte(&header);
    size_t word_size = cursor_byte(&header);
    uint64_t function_count = cursor_word(&header);
    cursor_bytes(&header, 2 * word_size);
    uint64_t names_offset = cursor_word(&header);
    if (word_size != module.format.word_size || cursor_word(&module) != address + names_offset)
        return false;
    table->names = bytes_from(header.bytes, names_offset);
    table->unit_files = bytes_from(header.bytes, cursor_word(&header));
    table->files = bytes_from(header.bytes, cursor_word(&header));
    table->values = bytes_from(header.bytes, cursor_word(&header));
    table->functions = bytes_from(header.bytes, cursor_word(&header));
    table->function_count = MIN(function_count, table->functions.size / 8);
    cursor_seek(&module, start + MODULE_TEXT_WORD * word_size);
    table->text_address = cursor_word(&module);
    cursor_seek(&module, start + (MODULE_DATA_WORD + 2 * !table->is_before_1_20) * word_size);
    table->data_address = cursor_word(&module);
    return true;
}

/* The table has no section of its own once a C linker has had it, so it is found as the runtime
 * finds it. */
void go_table_init(struct go_table *table, const struct elf_image *image) {
    *table = (struct go_table){.image = image};
    const struct elf_section *section = elf_image_section(image, ".go.module");
    if (!section)
        section = elf_image_section(image, ".noptrdata");
    if (!section)
        return;
    struct cursor cursor = cursor_at(section->bytes, 0, image->format);
    while (cursor_left(&cursor) > 0 && !read_module(table, cursor))
        cursor_word(&cursor);
}

/* The list holds each function's start and the offset of its record, and then the last one's end.
 */
static uint64_t function_start(const struct go_table *table, uint64_t index) {
    return table->text_address + number_at(table, table->functions, index * 8, 4);
}

static bool find_function(const struct go_table *table, uint64_t elf_address,
                          struct function *function) {
    if (table->function_count == 0)
        return false;
    uint64_t index = 0;
    for (uint64_t count = table->function_count; count > 1; count -= count / 2) {
        if (function_start(table, index + count / 2) <= elf_address)
            index += count / 2;
    }
    *function = (struct function){
        bytes_from(table->functions, number_at(table, table->functions, index * 8 + 4, 4)),
        function_start(table, index), function_start(table, index + 1)};
    return function->start <= elf_address && elf_address < function->end;
}

static uint32_t field(const struct go_table *table, const struct function *function,
                      uint64_t offset) {
    return number_at(table, function->record, offset, 4);
}

/* Runs the steps of value and address that the record's field points to. -1 stands for none. */
static int32_t value_at(const struct go_table *table, const struct function *function,
                        uint64_t field_offset, uint64_t elf_address) {
    uint32_t offset = field(table, function, field_offset);
    struct cursor steps = cursor_at(table->values, offset, table->image->format);
    uint32_t value = UINT32_MAX;
    for (uint64_t address = function->start; offset != 0 && !steps.failed;) {
        uint32_t change = cursor_uleb128(&steps);
        if (change == 0 && address != function->start)
            break;
        value += -(change & 1) ^ (change >> 1);
        address += cursor_uleb128(&steps) * table->instruction_size;
        if (elf_address < address)
            return (int32_t)value;
    }
    return -1;
}

/* NULL unless a string starts there. */
static const char *string_at(struct bytes strings, uint64_t offset) {
    const char *text = bytes_string(strings, offset);
    return *text && (offset == 0 || text[-1] == '\0') ? text : NULL;
}

bool go_table_find_symbol(const struct go_table *table, uint64_t elf_address,
                          struct function_symbol *symbol) {
    struct function function;
    if (!find_function(table, elf_address, &function))
        return false;
    const char *name = string_at(table->names, field(table, &function, FUNCTION_NAME));
    *symbol = (struct function_symbol){name, function.start, function.end};
    return name != NULL;
}

static struct source_frame place_at(const struct go_table *table, const struct function *function,
                                    uint64_t elf_address) {
    int32_t file = value_at(table, function, FUNCTION_FILES, elf_address);
    int32_t line = value_at(table, function, FUNCTION_LINES, elf_address);
    if (file < 0 || line < 0)
        return (struct source_frame){0};
    uint64_t slot = (uint64_t)field(table, function, FUNCTION_UNIT) + file;
    return (struct source_frame){
        .file = string_at(table->files, number_at(table, table->unit_files, slot * 4, 4)),
        .line = line};
}

/* The innermost inlined call's name offset and, next, the offset in the function of an instruction
 * that has the call's own place. No bytes if nothing is inlined at the address. */
static struct bytes inlined_call(const struct go_table *table, const struct function *function,
                                 uint64_t elf_address) {
    uint64_t tables = FUNCTION_SIZE + 4 * !table->is_before_1_20;
    uint64_t table_count = field(table, function, FUNCTION_TABLE_COUNT);
    if (table_count <= TABLE_OF_INLINED_CALLS ||
        number_at(table, function->record, tables - 1, 1) <= DATA_OF_INLINED_CALLS)
        return (struct bytes){0};
    int64_t index = value_at(table, function, tables + 4 * TABLE_OF_INLINED_CALLS, elf_address);
    uint32_t tree = field(table, function, tables + 4 * (table_count + DATA_OF_INLINED_CALLS));
    if (index < 0 || tree == UINT32_MAX)
        return (struct bytes){0};
    return bytes_slice(elf_image_view(table->image, table->data_address + tree),
                       table->is_before_1_20 ? index * 20 + 12 : index * 16 + 4, 8);
}

size_t go_table_find_frames(const struct go_table *table, uint64_t elf_address,
                            struct source_frame frames[MAX_INLINE_DEPTH]) {
    struct function function;
    if (!find_function(table, elf_address, &function))
        return 0;
    for (size_t count = 1;; count++) {
        struct source_frame *frame = &frames[count - 1];
        *frame = place_at(table, &function, elf_address);
        struct bytes call = inlined_call(table, &function, elf_address);
        if (call.size == 0 || count == MAX_INLINE_DEPTH) {
            if (call.size > 0) /* The place is in a call that is left out. */
                *frame = (struct source_frame){0};
            frame->function = string_at(table->names, field(table, &function, FUNCTION_NAME));
            return count;
        }
        frame->function = string_at(table->names, number_at(table, call, 0, 4));
        elf_address = function.start + number_at(table, call, 4, 4);
    }
}
