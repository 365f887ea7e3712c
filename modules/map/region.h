/* A stretch of a target's address space, as the target lists it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct region {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    uint64_t device;
    uint64_t inode; /* 0 if no file backs it. */
    char *path;     /* Or a label such as "[vdso]", or "". */
    bool is_deleted;
    bool is_code;
    bool is_missing_vdso; /* A core has none of its bytes, and no file has them either. */
    bool may_be_unloaded; /* It is code that can be swapped for other code while we look. */
};

/* An empty array of struct region, which frees their paths with it. */
GArray *region_list_create(void);

bool regions_equal(const struct region *a, const struct region *b);

static inline bool region_holds(const struct region *region, uint64_t runtime_address) {
    return runtime_address >= region->start && runtime_address < region->end;
}
