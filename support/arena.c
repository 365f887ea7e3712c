#include "support/arena.h"

#include <glib.h>
#include <stdint.h>

enum {
    SMALLEST_BLOCK = 512, /* Each module has several arenas, and most hold little. */
    LARGEST_BLOCK = 256 << 10,
};

struct arena_block {
    struct arena_block *next;
    size_t size;
    _Alignas(uint64_t) char data[];
};

void arena_deinit(struct arena *arena) {
    while (arena->blocks) {
        struct arena_block *next = arena->blocks->next;
        g_free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (struct arena){0};
}

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
    if (!arena->blocks || size > arena->blocks->size - arena->used) {
        size_t block_size = MAX(size, CLAMP(arena->size, SMALLEST_BLOCK, LARGEST_BLOCK));
        struct arena_block *block = g_malloc(sizeof *block + block_size);
        block->next = arena->blocks;
        block->size = block_size;
        *arena = (struct arena){.blocks = block, .size = arena->size + block_size};
    }
    arena->used += size;
    return arena->blocks->data + arena->used - size;
}

void arena_reset(struct arena *arena) {
    size_t size = arena->size;
    if (arena->blocks && arena->blocks->next) {
        arena_deinit(arena);
        arena_allocate(arena, size);
    }
    arena->used = 0;
}

void *arena_copy(struct arena *arena, const void *data, size_t size) {
    void *copy = arena_allocate(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, const char *text) {
    return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}
