/* Address ranges, which may overlap, searched by an address inside them. It indexes FDEs, symbols,
 * DWARF units and functions. Zero-initialize, add, sort, then search. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct range {
    uint64_t start;
    uint64_t end;
    uint64_t value;
    size_t outer; /* The rank of the nearest range before it that ends later, or 0. */
};

struct range_index {
    struct range *ranges;
    size_t count;
    size_t capacity;
};

/* Leaves the index ready for use again. */
void range_index_deinit(struct range_index *index);

/* Ignores a range that is empty or wraps around. */
void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value);

/* Takes linear time. Ranges with one start stay in the order in which they were added. */
void range_index_sort(struct range_index *index);

/* How many ranges start at or before `address`. */
size_t range_index_rank(const struct range_index *index, uint64_t address);

/* The ranges that hold `address`, last start first. Pass NULL for the first, and each result for
 * the next; NULL ends the list. */
const struct range *range_index_find(const struct range_index *index, uint64_t address,
                                     const struct range *previous);

/* Of the ranges that hold `address`, the one with the highest or lowest value, or NULL. */
const struct range *range_index_find_highest(const struct range_index *index, uint64_t address);
const struct range *range_index_find_lowest(const struct range_index *index, uint64_t address);

static inline size_t range_index_size(const struct range_index *index) {
    return index->capacity * sizeof *index->ranges;
}
