/* Finds the DWARF unit that describes an address. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "modules/dwarf_file.h"
#include "support/range_index.h"

struct unit_index {
    struct range_index ranges; /* To the offsets of unit headers. */
    enum {
        UNITS_NOT_INDEXED,
        UNITS_FROM_ARANGES,
        UNITS_ALL_INDEXED,
    } progress;
    bool is_damaged;
};

void unit_index_deinit(struct unit_index *index);

/* `image` says which addresses are code. */
bool unit_index_find(struct unit_index *index, const struct dwarf_file *file,
                     const struct elf_image *image, uint64_t elf_address, Dwarf_Die *unit);
