#include "modules/die_walk.h"

void die_walk_init(struct die_walk *walk, const Dwarf_Die *root) {
    walk->path[0] = *root;
    walk->depth = 0;
    walk->is_damaged = false;
}

/* Like dwarf_siblingof, given the zero byte that ends the DIE's children. Only gcc records where
 * a sibling is, so libdw would read all the children again, once for each level above them. */
static int sibling_after(Dwarf_Die *die, const uint8_t *children_end, Dwarf_Die *sibling) {
    Dwarf_Off offset = dwarf_dieoffset(die) + (children_end + 1 - (const uint8_t *)die->addr);
    if (!dwarf_offdie(dwarf_cu_getdwarf(die->cu), offset, sibling) || sibling->cu != die->cu)
        sibling->addr = NULL;
    return !sibling->addr || *(const uint8_t *)sibling->addr == 0;
}

Dwarf_Die *die_walk_next(struct die_walk *walk, bool enter) {
    Dwarf_Die *path = walk->path;
    if (enter && walk->depth + 1 < MAX_DIE_DEPTH) {
        int status = dwarf_child(&path[walk->depth], &path[walk->depth + 1]);
        walk->is_damaged |= status < 0;
        if (status == 0)
            return &path[++walk->depth];
    }
    for (const uint8_t *children_end = NULL; walk->depth > 0; walk->depth--) {
        Dwarf_Die *die = &path[walk->depth];
        Dwarf_Die sibling;
        int status = children_end ? sibling_after(die, children_end, &sibling)
                                  : dwarf_siblingof(die, &sibling);
        walk->is_damaged |= status < 0;
        if (status == 0) {
            *die = sibling;
            return die;
        }
        children_end = status > 0 ? sibling.addr : NULL;
    }
    return NULL;
}
