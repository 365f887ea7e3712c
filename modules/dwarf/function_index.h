/* One DWARF unit's functions and inlined calls, by address. A function's calls are indexed when an
 * address first falls in it. Not thread-safe. */
#pragma once

#include "modules/dwarf/die_reader.h"
#include "modules/symbols/source_frame.h"
#include "support/address_table.h"
#include "support/range_index.h"

struct function_index {
    Dwarf_Die unit;
    struct die_layouts *layouts;
    const struct elf_image *image; /* Says which addresses are code. */
    uint64_t range_base;           /* A split unit's base address, which libdw does not know. */
    struct range_index functions;  /* To DIE offsets. */
    struct address_table calls;    /* By the function's DIE offset. */
    bool has_nested_functions;
    bool is_damaged;
    size_t size;
};

/* A function, or a call that was inlined into one. */
struct call {
    Dwarf_Die die;
    uint32_t callers_back; /* Its caller is this many calls before it. 0 for the function. */
    bool hides_calls;      /* Others may be inlined in it, too deep to be indexed. */

    /* For the index's user to fill in. */
    bool is_described;
    struct source_frame site; /* What is called, and from where. */
    const char *linker_name;
};

void function_index_init(struct function_index *index, Dwarf_Die *unit, struct die_layouts *layouts,
                         const struct elf_image *image, uint64_t range_base);
void function_index_deinit(struct function_index *index);

/* The innermost call at an address, or NULL. It lasts as long as the index. Functions inside types
 * and other functions are costly to find, and are sought only if the address `is_in_function`. */
struct call *function_index_find(struct function_index *index, uint64_t elf_address,
                                 bool is_in_function);

static inline struct call *call_caller(struct call *call) {
    return call->callers_back ? call - call->callers_back : NULL;
}

/* Adds those of a DIE's ranges that are code. A discarded function's are not. False if they cannot
 * be read. */
bool die_add_ranges(Dwarf_Die *die, const struct elf_image *image, uint64_t range_base,
                    struct range_index *ranges, uint64_t value);
