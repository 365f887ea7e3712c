/* Visits the DIEs below a root, parents first, reading each only once. */
#pragma once

#include "modules/source_frame.h"

#include <elfutils/libdw.h>
#include <stdbool.h>

enum {
    MAX_DIE_DEPTH = 2 * MAX_INLINE_DEPTH
};

struct die_walk {
    Dwarf_Die path[MAX_DIE_DEPTH];
    size_t depth; /* The root's is 0. */
    bool is_damaged;
};

void die_walk_init(struct die_walk *walk, const Dwarf_Die *root);

/* The next DIE, or NULL. With `enter`, that is the last one's first child if it has any. */
Dwarf_Die *die_walk_next(struct die_walk *walk, bool enter);
