/* A module's function names from all but DWARF: its symbol tables, MiniDebugInfo, Go's table and
 * PLT stubs. Not thread-safe. */
#pragma once

#include "modules/elf/plt.h"
#include "modules/files/faults.h"
#include "modules/symbols/go_table.h"
#include "support/address_table.h"

struct symbol_names {
    const struct elf_image *image;
    plt_decoder *decode_plt;
    struct arena *strings;
    struct elf_image *mini_image;
    struct symbols *symbols;
    struct go_table go_table;
    struct address_table readable_names; /* By the address of the symbol's name. */
};

/* What else is known about the code at an address. */
struct name_hints {
    struct symbol_hints symbol;
    enum {
        LANGUAGE_UNKNOWN,
        LANGUAGE_ADA,
        LANGUAGE_OTHER,
    } language;
};

/* `debug_image` may be NULL. Names go in `strings`. It and the images must outlive the result. */
struct symbol_names *symbol_names_create(const struct elf_image *image,
                                         const struct elf_image *debug_image,
                                         plt_decoder *decode_plt, struct arena *strings,
                                         struct faults *faults);
void symbol_names_destroy(struct symbol_names *names);

/* The readable name of the function that holds an address. NULL leaves the name to DWARF. */
const char *symbol_names_find(struct symbol_names *names, uint64_t elf_address,
                              struct name_hints hints);

/* NULL is allowed. */
size_t symbol_names_size(const struct symbol_names *names);
