/* Visits the DIEs below a root, parents first, reading each only once. */
#pragma once

#include "modules/dwarf/die_reader.h"
#include "modules/symbols/source_frame.h"

enum {
    MAX_DIE_DEPTH = 2 * MAX_INLINE_DEPTH
};

struct die_walk {
    struct die_reader reader;
    Dwarf_Die die; /* The last one visited. */
    struct die_summary summary;
    size_t depth; /* The root's is 0. */
};

void die_walk_init(struct die_walk *walk, struct die_layouts *layouts, Dwarf_Die *root);

/* The next DIE, or NULL. With `enter`, that is the last one's first child if it has any. */
Dwarf_Die *die_walk_next(struct die_walk *walk, bool enter);

/* Whether the last DIE has children that lie too deep to be entered. */
static inline bool die_walk_is_at_floor(const struct die_walk *walk) {
    return walk->summary.has_children && walk->depth + 1 == MAX_DIE_DEPTH;
}

static inline bool die_walk_is_damaged(const struct die_walk *walk) {
    return walk->reader.cursor.failed;
}
