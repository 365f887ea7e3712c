/* The pieces of memory that a caller has given, in any order. Zero-initialize. */
#pragma once

#include "support/cursor.h"

#include <glib.h>

struct memory_piece {
    uint64_t address;
    struct bytes bytes; /* If there are none, the page with this address is unmapped. */
};

struct supplied_memory {
    GArray *runs;         /* Of struct memory_piece, in order. None touches the next. */
    GHashTable *unmapped; /* Page numbers. */
};

/* Copies the pieces, none of which may reach the end of the address space. Where they overlap,
 * the later one counts. */
void supplied_memory_init(struct supplied_memory *memory, const GArray *pieces);
void supplied_memory_deinit(struct supplied_memory *memory);

/* The bytes from an address to the first that was not given. */
struct bytes supplied_memory_view(const struct supplied_memory *memory, uint64_t address);

bool supplied_memory_is_unmapped(const struct supplied_memory *memory, uint64_t address);
