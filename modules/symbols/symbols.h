/* A module's function symbols, by address. Not thread-safe; the images must outlive it. */
#pragma once

#include "modules/elf/elf_image.h"

struct symbols;

struct function_symbol {
    const char *name; /* As stored: mangled, and maybe followed by "@VERSION". */
    uint64_t start;
    uint64_t end; /* 0 if the symbol has no size. */
};

/* What else is known about the code at an address. Zero or NULL where nothing is. */
struct symbol_hints {
    uint64_t function_start; /* From the unwind tables. */
    const char *debug_name;  /* From DWARF, as a symbol would spell it. */
};

/* Indexes the dynamic symbols of `image`, and the .symtab of `full`, which may be NULL. */
struct symbols *symbols_create(const struct elf_image *image, const struct elf_image *full);
void symbols_destroy(struct symbols *symbols);

/* Code outside every symbol's size has no name. Among aliases, gives the one that a programmer
 * would write. */
bool symbols_find(struct symbols *symbols, uint64_t elf_address, struct symbol_hints hints,
                  struct function_symbol *symbol);

/* Whether an address is within some symbol's size. */
bool symbols_cover(struct symbols *symbols, uint64_t elf_address);

/* Whether the module holds Ada, whose mangled names look like C names. */
bool symbols_have_ada(struct symbols *symbols);

size_t symbols_size(const struct symbols *symbols);
