#include "modules/dwarf/unit_lengths.h"

#include <dwarf.h>

enum {
    LENGTH_SIZE = 4,
    SMALLEST_HEADER_SIZE = 11,
    MAX_SEARCHES = 16,
};

/* 0 if the length runs past the section. */
static uint64_t end_of(const struct dwarf_file *file, uint64_t offset) {
    struct cursor unit = cursor_at(file->sections[DWARF_INFO].bytes, offset, file->format);
    cursor_enter_record(&unit);
    return unit.failed ? 0 : unit.bytes.size;
}

/* Its length may be anything. */
static bool is_header_or_end(const struct dwarf_file *file, uint64_t offset) {
    struct bytes info = file->sections[DWARF_INFO].bytes;
    struct cursor header = cursor_at(info, offset, file->format);
    size_t offset_size = cursor_unsigned(&header, LENGTH_SIZE) == UINT32_MAX ? 8 : 4;
    cursor_bytes(&header, offset_size == 8 ? 8 : 0);
    uint64_t version = cursor_unsigned(&header, 2);
    uint64_t type = version == 5 ? cursor_byte(&header) : DW_UT_compile;
    uint64_t address_size = version == 5 ? cursor_byte(&header) : 0;
    uint64_t abbreviations = cursor_unsigned(&header, offset_size);
    if (version != 5)
        address_size = cursor_byte(&header);
    return offset == info.size ||
           (!header.failed && version >= 2 && version <= 5 && type >= DW_UT_compile &&
            type <= DW_UT_split_type && address_size == file->format.word_size &&
            abbreviations < file->sections[DWARF_ABBREV].bytes.size);
}

static bool leads_on(const struct dwarf_file *file, uint64_t offset) {
    uint64_t end = end_of(file, offset);
    return end >= offset + SMALLEST_HEADER_SIZE && is_header_or_end(file, end);
}

/* The damage may be in the rest of the next header instead. */
static bool has_sound_length(const struct dwarf_file *file, uint64_t offset) {
    uint64_t end = end_of(file, offset);
    return leads_on(file, offset) || (end >= offset + SMALLEST_HEADER_SIZE && leads_on(file, end));
}

/* 0 if there is none. */
static uint64_t next_sound_unit(const struct dwarf_file *file, uint64_t offset) {
    for (offset += SMALLEST_HEADER_SIZE; offset < file->sections[DWARF_INFO].bytes.size; offset++) {
        if (is_header_or_end(file, offset) && leads_on(file, offset))
            return offset;
    }
    return 0;
}

uint8_t *unit_lengths_mend(const struct dwarf_file *file) {
    struct bytes info = file->sections[DWARF_INFO].bytes;
    uint8_t *copy = NULL;
    uint64_t offset = 0;
    for (int searches = 0; offset < info.size && searches < MAX_SEARCHES;) {
        if (has_sound_length(file, offset)) {
            offset = MAX(end_of(file, offset), offset + 1); /* The file may be changing. */
            continue;
        }
        uint64_t next = next_sound_unit(file, offset);
        if (!next)
            break;
        if (!copy)
            copy = g_memdup2(info.data, info.size);
        uint32_t length = (uint32_t)(next - offset - LENGTH_SIZE);
        length = file->format.big_endian ? GUINT32_TO_BE(length) : GUINT32_TO_LE(length);
        memcpy(copy + offset, &length, sizeof length);
        offset = next;
        searches++;
    }
    return copy;
}
