/* The layout at every instruction that can be reached from a function's entry, its cold parts and
 * the functions that it tail-calls included. It is worked out once for each entry. */
#pragma once

#include "unwind/analysis/layout.h"
#include "unwind/code.h"

struct function_map {
    bool has_computed_jump; /* So some of its code may be missing: the cases of a switch. */
    bool has_unknown_tail_call;
    bool has_dynamic_sp; /* Some instruction has no one depth, */
    bool has_alloca;     /* and this is seen to be the cause. */
    bool is_partial;     /* It is too large to be mapped whole. */
    /* The layout of its main body, which holds in code that only a switch or an exception leads to.
     * Not known for a function with no frame. */
    struct layout body;
    size_t span_count;
    size_t layout_count;
    /* The spans and the layouts follow. */
};

/* It lasts until the request ends. */
const struct function_map *function_map_of(const struct code *code, uint64_t entry_address);

/* False if the address is not reached. `layout` may be NULL. */
bool function_map_find(const struct function_map *map, uint64_t address, struct layout *layout);

/* Drops the CFA by sp, if another path may get to the same place with more on the stack. */
void function_map_allow_for_alloca(const struct function_map *map, struct layout *layout);
