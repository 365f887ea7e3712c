/* Names for JIT code, from a perf map file: lines of "START SIZE NAME", with numbers in hex. A
 * later line overrides an earlier one. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "support/arena.h"
#include "support/file.h"
#include "support/range_index.h"

/* The first and last bytes of what has been parsed, to tell growth from a rewrite. */
struct perf_map_sample {
    uint8_t head[256];
    uint8_t tail[256];
};

struct perf_map {
    /* Both lead to indexes in `names`. New lines go in the second, so that a little growth does not
     * mean sorting all of a large map again. */
    struct range_index settled;
    struct range_index recent;
    GPtrArray *names;
    struct arena arena;
    struct file_identity identity;
    uint64_t parsed_size; /* Up to the end of the last whole line. */
    bool is_in_long_line; /* Or of part of a line that is too long, whose rest is skipped. */
    bool is_too_large;
    struct perf_map_sample sample;
};

/* Leaves the map ready for use again. */
void perf_map_deinit(struct perf_map *map);

/* Reads what is new in the file; -1 means that there is no file. True if anything changed. A file
 * past the limits gives no names, as those in the part that fits may have been overridden. */
bool perf_map_update(struct perf_map *map, int descriptor);

/* Why the file gives no names, from g_malloc; or NULL. */
char *perf_map_fault(const struct perf_map *map);

size_t perf_map_size(const struct perf_map *map);

/* NULL, or a string that lasts until the next update. */
const char *perf_map_find(const struct perf_map *map, uint64_t runtime_address);
