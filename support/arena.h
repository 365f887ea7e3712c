/* Many small allocations that are freed together. Zero-initialize to start. Not thread-safe. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    size_t used; /* Of the newest block. */
    size_t size; /* Of all blocks. */
};

/* Frees everything, and leaves the arena ready for use again. */
void arena_deinit(struct arena *arena);

/* Frees everything too, but keeps room for as much again. */
void arena_reset(struct arena *arena);

/* Uninitialized, and aligned for pointers and 64-bit numbers. */
void *arena_allocate(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *data, size_t size);

/* NULL gives NULL. */
char *arena_string(struct arena *arena, const char *text);
