#include "modules/dwarf/die_walk.h"

void die_walk_init(struct die_walk *walk, struct die_layouts *layouts, Dwarf_Die *root) {
    *walk = (struct die_walk){die_reader_at(layouts, root), *root};
    walk->summary = die_reader_next(&walk->reader);
}

Dwarf_Die *die_walk_next(struct die_walk *walk, bool enter) {
    if (walk->summary.has_children && enter && !die_walk_is_at_floor(walk))
        walk->depth++;
    else if (walk->summary.has_children && walk->depth > 0)
        die_reader_skip_children(&walk->reader, walk->summary);
    for (; walk->depth > 0; walk->depth--) {
        const struct cursor *cursor = &walk->reader.cursor;
        walk->die = (Dwarf_Die){(void *)(cursor->bytes.data + cursor->position), walk->die.cu};
        walk->summary = die_reader_next(&walk->reader);
        if (walk->summary.tag != 0)
            return &walk->die;
    }
    return NULL;
}
