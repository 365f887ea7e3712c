#include "support/range_index.h"

#include <glib.h>
#include <stdbool.h>

enum {
    DIGIT_BITS = 9,
    DIGIT_VALUES = 1 << DIGIT_BITS,
};

void range_index_deinit(struct range_index *index) {
    g_free(index->ranges);
    *index = (struct range_index){0};
}

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint64_t value) {
    if (start >= end)
        return;
    if (index->count == index->capacity) {
        index->capacity = MAX(4, index->capacity * 2);
        index->ranges = g_renew(struct range, index->ranges, index->capacity);
    }
    index->ranges[index->count++] = (struct range){.start = start, .end = end, .value = value};
}

static void sort_by_digit(const struct range *from, struct range *to, size_t count,
                          unsigned shift) {
    size_t next[DIGIT_VALUES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[(from[i].start >> shift) % DIGIT_VALUES + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        next[digit] += next[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[next[(from[i].start >> shift) % DIGIT_VALUES]++] = from[i];
}

/* The rank of the last such range among the first `rank`, or 0. */
static size_t last_ending_after(const struct range_index *index, size_t rank, uint64_t address) {
    while (rank > 0 && index->ranges[rank - 1].end <= address)
        rank = index->ranges[rank - 1].outer;
    return rank;
}

/* A radix sort, because sorting a large program's symbols is on the path of every cold dump. */
void range_index_sort(struct range_index *index) {
    uint64_t differing_bits = 0;
    bool sorted = true;
    for (size_t i = 1; i < index->count; i++) {
        differing_bits |= index->ranges[i].start ^ index->ranges[0].start;
        sorted &= index->ranges[i - 1].start <= index->ranges[i].start;
    }
    if (!sorted) {
        struct range *spare = g_new(struct range, index->count);
        for (unsigned shift = 0; shift < 64 && differing_bits >> shift; shift += DIGIT_BITS) {
            struct range *from = index->ranges;
            sort_by_digit(from, spare, index->count, shift);
            index->ranges = spare;
            spare = from;
        }
        g_free(spare);
        index->capacity = index->count;
    }
    for (size_t i = 0; i < index->count; i++)
        index->ranges[i].outer = last_ending_after(index, i, index->ranges[i].end);
}

size_t range_index_rank(const struct range_index *index, uint64_t address) {
    size_t low = 0;
    size_t high = index->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index->ranges[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *range_index_find(const struct range_index *index, uint64_t address,
                                     const struct range *previous) {
    size_t rank = previous ? (size_t)(previous - index->ranges) : range_index_rank(index, address);
    rank = last_ending_after(index, rank, address);
    return rank > 0 ? &index->ranges[rank - 1] : NULL;
}

static const struct range *find_extreme(const struct range_index *index, uint64_t address,
                                        bool highest) {
    const struct range *best = NULL;
    for (const struct range *range = NULL; (range = range_index_find(index, address, range));) {
        if (!best || (highest ? range->value > best->value : range->value < best->value))
            best = range;
    }
    return best;
}

const struct range *range_index_find_highest(const struct range_index *index, uint64_t address) {
    return find_extreme(index, address, true);
}

const struct range *range_index_find_lowest(const struct range_index *index, uint64_t address) {
    return find_extreme(index, address, false);
}
