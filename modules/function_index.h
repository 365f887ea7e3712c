/* One DWARF unit's functions and inlined calls, by address. A function's calls are indexed when an
 * address first falls in it. Not thread-safe. */
#pragma once

#include "modules/dwarf_file.h"
#include "modules/source_frame.h"
#include "support/address_table.h"
#include "support/range_index.h"

struct function_index {
    Dwarf_Die unit;
    const struct elf_image *image; /* Says which addresses are code. */
    uint64_t range_base;           /* A split unit's base address, which libdw does not know. */
    struct range_index functions;  /* To DIE offsets. */
    struct address_table calls;    /* By the function's DIE offset. */
    bool has_nested_functions;
    bool is_damaged;
    size_t size;
};

void function_index_init(struct function_index *index, Dwarf_Die *unit,
                         const struct elf_image *image, uint64_t range_base);
void function_index_deinit(struct function_index *index);

/* Fills `chain` with the inlined calls at an address, innermost first, and last the function.
 * Returns how many there are. */
size_t function_index_find(struct function_index *index, uint64_t elf_address,
                           Dwarf_Die chain[MAX_INLINE_DEPTH]);

/* Adds those of a DIE's ranges that are code. A discarded function's are not. False if they cannot
 * be read. */
bool die_add_ranges(Dwarf_Die *die, const struct elf_image *image, uint64_t range_base,
                    struct range_index *ranges, uint64_t value);
