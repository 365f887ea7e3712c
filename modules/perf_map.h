/* Names for JIT code, from a perf map file: lines of "START SIZE NAME", with numbers in hex. A
 * later line overrides an earlier one. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "support/arena.h"
#include "support/file.h"
#include "support/range_index.h"

enum {
    PERF_MAP_TAIL_SIZE = 256
};

struct perf_map {
    struct range_index ranges; /* To indexes in `names`. */
    GPtrArray *names;
    struct arena arena;
    struct file_identity identity;
    uint64_t parsed_size;             /* Up to the end of the last whole line. */
    uint8_t tail[PERF_MAP_TAIL_SIZE]; /* The bytes before that, to tell growth from a rewrite. */
};

/* Leaves the map ready for use again. */
void perf_map_deinit(struct perf_map *map);

/* Reads what is new in the file; -1 means that there is no file. True if anything changed. */
bool perf_map_update(struct perf_map *map, int descriptor);

/* NULL, or a string that lasts until the next update. */
const char *perf_map_find(const struct perf_map *map, uint64_t runtime_address);
