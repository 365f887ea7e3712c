/* A map from 64-bit keys to pointers, for the look-ups that every frame makes: keys are stored
 * unboxed and a hit is inlined. Zero-initialize to start. Not thread-safe. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct address_slot {
    uint64_t key;
    void *value; /* NULL marks a free slot. */
};

struct address_table {
    struct address_slot *slots;
    size_t capacity; /* A power of two, at least twice `count`. */
    size_t count;
};

/* Frees the slots but not the values, and leaves the table ready for use again. */
void address_table_deinit(struct address_table *table);

/* Adds or replaces. `value` must not be NULL. */
void address_table_put(struct address_table *table, uint64_t key, void *value);

static inline struct address_slot *address_table_slot(const struct address_table *table,
                                                      uint64_t key) {
    size_t mask = table->capacity - 1;
    size_t index = (key * UINT64_C(0x9e3779b97f4a7c15)) >> 32 & mask;
    while (table->slots[index].value && table->slots[index].key != key)
        index = (index + 1) & mask;
    return &table->slots[index];
}

static inline void *address_table_get(const struct address_table *table, uint64_t key) {
    return table->count ? address_table_slot(table, key)->value : NULL;
}

static inline size_t address_table_size(const struct address_table *table) {
    return table->capacity * sizeof *table->slots;
}
