#include "modules/memo.h"

void memo_deinit(struct memo *memo) {
    for (size_t kind = 0; kind < MEMO_KINDS; kind++)
        address_table_deinit(&memo->notes[kind]);
    arena_deinit(&memo->arena);
}

const void *memo_remember(struct memo *memo, unsigned kind, uint64_t key, const void *note,
                          size_t size) {
    void *copy = arena_copy(&memo->arena, note, size);
    address_table_put(&memo->notes[kind], key, copy);
    return copy;
}

size_t memo_size(const struct memo *memo) {
    size_t size = memo->arena.size;
    for (size_t kind = 0; kind < MEMO_KINDS; kind++)
        size += address_table_size(&memo->notes[kind]);
    return size;
}
