#include "modules/dwarf/line_files.h"

#include "modules/dwarf/source_path.h"

#include <dwarf.h>

struct field {
    const char *text;
    uint64_t number;
};

static struct field string_field(const struct dwarf_file *file, enum dwarf_section section,
                                 uint64_t offset) {
    return (struct field){.text = bytes_string(file->sections[section].bytes, offset)};
}

static struct field read_field(struct cursor *cursor, uint64_t form, size_t offset_size,
                               const struct line_source *source) {
    switch (form) {
    case DW_FORM_string:
        return (struct field){.text = cursor_string(cursor)};
    case DW_FORM_line_strp:
        return string_field(source->file, DWARF_LINE_STR, cursor_unsigned(cursor, offset_size));
    case DW_FORM_strp:
        return string_field(source->file, DWARF_STR, cursor_unsigned(cursor, offset_size));
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_field(source->supplement, DWARF_STR, cursor_unsigned(cursor, offset_size));
    case DW_FORM_udata:
        return (struct field){.number = cursor_uleb128(cursor)};
    case DW_FORM_data1:
        return (struct field){.number = cursor_unsigned(cursor, 1)};
    case DW_FORM_data2:
        return (struct field){.number = cursor_unsigned(cursor, 2)};
    case DW_FORM_data4:
        return (struct field){.number = cursor_unsigned(cursor, 4)};
    case DW_FORM_data8:
        return (struct field){.number = cursor_unsigned(cursor, 8)};
    case DW_FORM_data16:
    case DW_FORM_block:
        cursor_bytes(cursor, form == DW_FORM_block ? cursor_uleb128(cursor) : 16);
        return (struct field){0};
    default:
        cursor_fail(cursor);
        return (struct field){0};
    }
}

/* A DWARF 5 list starts with the fields that each of its entries has. */
static void read_described_list(GArray *list, struct cursor *cursor, size_t offset_size,
                                const struct line_source *source) {
    unsigned field_count = cursor_byte(cursor);
    const struct cursor description = *cursor;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb128(cursor);
    uint64_t count = cursor_uleb128(cursor);
    for (uint64_t i = 0; i < count && field_count > 0 && !cursor->failed; i++) {
        struct line_file entry = {.name = ""};
        struct cursor fields = description;
        for (unsigned j = 0; j < field_count; j++) {
            uint64_t meaning = cursor_uleb128(&fields);
            struct field field = read_field(cursor, cursor_uleb128(&fields), offset_size, source);
            if (meaning == DW_LNCT_path && field.text)
                entry.name = field.text;
            else if (meaning == DW_LNCT_directory_index)
                entry.directory = field.number;
        }
        g_array_append_val(list, entry);
    }
}

/* Before DWARF 5, lists count from 1 and end with an empty name. */
static void read_plain_list(GArray *list, struct cursor *cursor, bool is_file_list) {
    struct line_file entry = {.name = ""};
    do {
        g_array_append_val(list, entry);
        entry.name = cursor_string(cursor);
        if (is_file_list && *entry.name) {
            entry.directory = cursor_uleb128(cursor);
            cursor_uleb128(cursor);
            cursor_uleb128(cursor);
        }
    } while (*entry.name);
}

void line_files_read(struct line_table *table, struct cursor *cursor, size_t offset_size,
                     const struct line_source *source) {
    if (table->version >= 5) {
        read_described_list(table->directories, cursor, offset_size, source);
        read_described_list(table->files, cursor, offset_size, source);
    } else {
        read_plain_list(table->directories, cursor, false);
        read_plain_list(table->files, cursor, true);
    }
}

static char *join(const struct line_table *table, const struct line_file *file) {
    const char *directory = "";
    if (file->name[0] != '/' && file->directory < table->directories->len)
        directory = g_array_index(table->directories, struct line_file, file->directory).name;
    /* In DWARF 5, directory 0 is the compilation directory itself. */
    bool is_complete = file->name[0] == '/' || directory[0] == '/' ||
                       (directory[0] && file->directory == 0) || !table->compilation_directory;
    g_autofree char *path = g_build_filename(is_complete ? "" : table->compilation_directory,
                                             directory, file->name, NULL);
    g_autofree char *tidy = source_path_tidy(path);
    return arena_string(table->strings, tidy);
}

const char *line_table_path(struct line_table *table, uint64_t file_number) {
    if (file_number >= table->files->len)
        return NULL;
    struct line_file *file = &g_array_index(table->files, struct line_file, file_number);
    if (!file->path && file->name[0])
        file->path = join(table, file);
    return file->path;
}
