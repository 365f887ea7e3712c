/* Notes on code, each filed under a kind and a key. A note is a flat copy that never moves, even
 * when another takes its key. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "support/address_table.h"
#include "support/arena.h"

enum {
    MEMO_KINDS = 12
};

struct memo {
    struct address_table notes[MEMO_KINDS];
    struct arena arena;
};

/* Leaves the memo ready for use again. */
void memo_deinit(struct memo *memo);

/* Returns the copy. */
const void *memo_remember(struct memo *memo, unsigned kind, uint64_t key, const void *note,
                          size_t size);

static inline const void *memo_recall(const struct memo *memo, unsigned kind, uint64_t key) {
    return address_table_get(&memo->notes[kind], key);
}

size_t memo_size(const struct memo *memo);
