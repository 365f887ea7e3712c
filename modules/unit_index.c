#include "modules/unit_index.h"

#include "modules/function_index.h"

#include <dwarf.h>

void unit_index_deinit(struct unit_index *index) {
    range_index_deinit(&index->ranges);
}

/* Returns the offset of the next set. */
static uint64_t add_arange_set(struct unit_index *index, struct cursor set,
                               const struct elf_image *image) {
    uint64_t set_start = set.position;
    size_t offset_size = cursor_enter_record(&set);
    cursor_unsigned(&set, 2);
    uint64_t unit_offset = cursor_unsigned(&set, offset_size);
    size_t address_size = cursor_byte(&set);
    if (cursor_byte(&set) != 0 || (address_size != 4 && address_size != 8))
        return set.bytes.size;
    cursor_bytes(&set, (set_start - set.position) % (2 * address_size));
    while (cursor_left(&set) > 0) {
        uint64_t start = cursor_unsigned(&set, address_size);
        uint64_t size = cursor_unsigned(&set, address_size);
        if (size > 0 && elf_image_is_code(image, start))
            range_index_add(&index->ranges, start, start + size, unit_offset);
    }
    return set.bytes.size;
}

static void add_aranges(struct unit_index *index, const struct dwarf_file *file,
                        const struct elf_image *image) {
    struct bytes aranges = file->sections[DWARF_ARANGES].bytes;
    for (uint64_t offset = 0; offset < aranges.size;)
        offset = add_arange_set(index, cursor_at(aranges, offset, file->format), image);
}

static bool unit_at(Dwarf *dwarf, Dwarf_Off offset, Dwarf_Off *next, Dwarf_Die *unit) {
    size_t header_size;
    return dwarf_next_unit(dwarf, offset, next, &header_size, NULL, NULL, NULL, NULL, NULL, NULL) ==
               0 &&
           dwarf_offdie(dwarf, offset + header_size, unit);
}

/* clang emits no .debug_aranges, and a program linked from both compilers has only some. */
static void add_all_units(struct unit_index *index, const struct dwarf_file *file,
                          const struct elf_image *image) {
    for (Dwarf_Off offset = 0, next; offset < file->sections[DWARF_INFO].bytes.size;
         offset = next) {
        Dwarf_Die unit;
        if (!unit_at(file->dwarf, offset, &next, &unit) || dwarf_tag(&unit) == DW_TAG_invalid) {
            index->is_damaged = true;
            return;
        }
        die_add_ranges(&unit, image, 0, &index->ranges, offset);
    }
}

bool unit_index_find(struct unit_index *index, const struct dwarf_file *file,
                     const struct elf_image *image, uint64_t elf_address, Dwarf_Die *unit) {
    const struct range *range;
    while (!(range = range_index_find(&index->ranges, elf_address, NULL))) {
        if (index->progress == UNITS_ALL_INDEXED)
            return false;
        if (++index->progress == UNITS_FROM_ARANGES)
            add_aranges(index, file, image);
        else
            add_all_units(index, file, image);
        range_index_sort(&index->ranges);
    }
    /* Every unit that had a copy of an inline function may claim it. The linker kept the first. */
    Dwarf_Off offset = range->value;
    while ((range = range_index_find(&index->ranges, elf_address, range)))
        offset = MIN(offset, range->value);
    Dwarf_Off next;
    bool found = unit_at(file->dwarf, offset, &next, unit);
    index->is_damaged |= !found;
    return found;
}
