/* Steps over a unit's DIEs without decoding them. Most of the DIEs in a unit are only in the way,
 * and libdw takes a lock for each. Not thread-safe. */
#pragma once

#include "modules/dwarf/dwarf_file.h"
#include "support/address_table.h"
#include "support/arena.h"

/* What is known of each unit's abbreviations. Zero-initialize to start. */
struct die_layouts {
    struct address_table units; /* By their Dwarf_CU, which must outlive this. */
    struct arena arena;
    size_t tables_size;
};

struct die_reader {
    struct cursor cursor; /* Over one unit, at the next DIE. It fails at damage. */
    struct unit_layouts *unit;
};

/* A tag of 0 ends a list of children, or the unit. */
struct die_summary {
    uint32_t tag;
    bool has_children;
    bool has_code;    /* It has addresses. */
    uint64_t sibling; /* Its position in the unit, if the DIE says. Otherwise 0. */
};

void die_layouts_deinit(struct die_layouts *layouts);
size_t die_layouts_size(const struct die_layouts *layouts);

/* `die` is the first to be read. */
struct die_reader die_reader_at(struct die_layouts *layouts, Dwarf_Die *die);

struct die_summary die_reader_next(struct die_reader *reader);

/* `parent` is the DIE that was read last. */
void die_reader_skip_children(struct die_reader *reader, struct die_summary parent);
