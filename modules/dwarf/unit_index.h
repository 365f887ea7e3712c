/* Finds the DWARF unit that describes an address. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "modules/dwarf/dwarf_file.h"
#include "support/address_table.h"
#include "support/range_index.h"

struct unit_index {
    struct range_index ranges;   /* To the offsets of unit headers. */
    struct address_table listed; /* The offsets of the units that .debug_aranges accounts for. */
    enum {
        UNITS_NOT_INDEXED,
        UNITS_FROM_ARANGES,
        UNITS_ALL_INDEXED,
    } progress;
    const char *damage; /* What was last found damaged, or NULL. */
};

void unit_index_deinit(struct unit_index *index);

/* Gives the offset of the unit's header. `image` says which addresses are code. */
bool unit_index_find(struct unit_index *index, const struct dwarf_file *file,
                     const struct elf_image *image, uint64_t elf_address, Dwarf_Off *offset);

/* The root DIE of the unit whose header is at `offset`. */
bool unit_root(const struct dwarf_file *file, Dwarf_Off offset, Dwarf_Die *root);
