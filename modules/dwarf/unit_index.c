#include "modules/dwarf/unit_index.h"

#include "modules/dwarf/function_index.h"

#include <dwarf.h>

enum {
    MAX_DAMAGED_HEADERS = 16
};

void unit_index_deinit(struct unit_index *index) {
    range_index_deinit(&index->ranges);
    address_table_deinit(&index->listed);
}

bool unit_root(const struct dwarf_file *file, Dwarf_Off offset, Dwarf_Die *root) {
    Dwarf_Off next;
    size_t header_size;
    if (dwarf_next_unit(file->dwarf, offset, &next, &header_size, NULL, NULL, NULL, NULL, NULL,
                        NULL) != 0)
        return false;
    /* libdw fails once for each damaged header that it passes on the way to this one. */
    for (int tries = 0; tries < MAX_DAMAGED_HEADERS; tries++) {
        if (dwarf_offdie(file->dwarf, offset + header_size, root))
            return dwarf_cuoffset(root) == header_size && dwarf_tag(root) != DW_TAG_invalid;
    }
    return false;
}

/* False if the set is damaged. */
static bool add_arange_set(struct unit_index *index, struct cursor *set,
                           const struct dwarf_file *file, const struct elf_image *image) {
    uint64_t set_start = set->position;
    size_t offset_size = cursor_enter_record(set);
    uint64_t version = cursor_unsigned(set, 2);
    uint64_t unit_offset = cursor_unsigned(set, offset_size);
    size_t address_size = cursor_byte(set);
    if (cursor_byte(set) != 0 || version != 2 || (address_size != 4 && address_size != 8) ||
        unit_offset >= file->sections[DWARF_INFO].bytes.size)
        return false;
    cursor_bytes(set, (set_start - set->position) % (2 * address_size));
    bool is_all_code = true;
    while (cursor_left(set) > 0) {
        uint64_t start = cursor_unsigned(set, address_size);
        uint64_t size = cursor_unsigned(set, address_size);
        if (elf_image_is_code(image, start))
            range_index_add(&index->ranges, start, start + size, unit_offset);
        else if (size > 0)
            is_all_code = false;
    }
    if (is_all_code)
        address_table_put(&index->listed, unit_offset, index);
    return !set->failed;
}

static void add_aranges(struct unit_index *index, const struct dwarf_file *file,
                        const struct elf_image *image) {
    struct bytes aranges = file->sections[DWARF_ARANGES].bytes;
    for (uint64_t offset = 0; offset < aranges.size;) {
        struct cursor set = cursor_at(aranges, offset, file->format);
        if (!add_arange_set(index, &set, file, image)) {
            unit_index_deinit(index);
            index->damage = ".debug_aranges is damaged";
            return;
        }
        offset = set.bytes.size;
    }
}

/* clang emits no .debug_aranges, and a program linked from both compilers has only some. */
static void add_unlisted_units(struct unit_index *index, const struct dwarf_file *file,
                               const struct elf_image *image) {
    size_t end = file->sections[DWARF_INFO].bytes.size;
    for (Dwarf_Off offset = 0; offset < end;) {
        Dwarf_Die root;
        if (!address_table_get(&index->listed, offset) &&
            !(unit_root(file, offset, &root) &&
              die_add_ranges(&root, image, 0, &index->ranges, offset)))
            index->damage = ".debug_info or .debug_abbrev is damaged";
        struct cursor unit = cursor_at(file->sections[DWARF_INFO].bytes, offset, file->format);
        cursor_enter_record(&unit);
        offset = unit.bytes.size;
    }
}

bool unit_index_find(struct unit_index *index, const struct dwarf_file *file,
                     const struct elf_image *image, uint64_t elf_address, Dwarf_Off *offset) {
    /* Every unit that had a copy of an inline function may claim it. The linker kept the first. */
    const struct range *range;
    while (!(range = range_index_find_lowest(&index->ranges, elf_address))) {
        if (index->progress == UNITS_ALL_INDEXED)
            return false;
        if (++index->progress == UNITS_FROM_ARANGES)
            add_aranges(index, file, image);
        else
            add_unlisted_units(index, file, image);
        range_index_sort(&index->ranges);
    }
    *offset = range->value;
    return true;
}
