/* The source names of function DIEs: demangled, or else qualified by the scopes around their
 * declarations. Start with only `strings` and `layouts` set. Not thread-safe. */
#pragma once

#include "modules/dwarf/die_reader.h"
#include "support/address_table.h"
#include "support/arena.h"

#include <elfutils/libdw.h>
#include <stdbool.h>

struct die_names {
    struct arena *strings; /* Where names are kept. */
    struct die_layouts *layouts;
    struct address_table names;  /* By the address of the declaration's DIE. */
    struct address_table scopes; /* The scopes directly inside a DIE, by its address. */
    struct arena arena;
    size_t scopes_size;
};

void die_names_deinit(struct die_names *names);

/* `language` is the unit's DW_LANG. NULL if the function has no name. */
const char *die_names_get(struct die_names *names, Dwarf_Die *die, int language);

/* The name as a symbol table would have it, or NULL. */
const char *die_linker_name(Dwarf_Die *die);

bool language_is_ada(int language);

size_t die_names_size(const struct die_names *names);
