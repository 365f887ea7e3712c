/* One region of a target's address space, and the means to learn which module it holds. */
#pragma once

#include "modules/map/region.h"
#include "modules/module_cache.h"
#include "support/reader.h"

/* What a kind of target supplies to its address map. */
struct map_source {
    /* Appends the regions that are code or backed by a file, in order, with paths from g_malloc. */
    bool (*list)(struct map_source *source, GArray *regions);
    /* A cheap test that a listed region is still there. May say no when it cannot tell, and is
     * NULL if it never can. It is asked only where `memory` can read a build-id, or the region may
     * be unloaded. */
    bool (*still_has)(struct map_source *source, const struct region *region);
    /* Opens the very file behind a region, whatever became of its path; or returns -1. */
    int (*open)(struct map_source *source, const struct region *region);
    int (*open_perf_map)(struct map_source *source); /* May be NULL. */
    /* If set, it takes the place of `open` and of every other search. Gives a handle, or NULL.
     * The source vouches for it, so a file needs no build-id. */
    struct module_handle *(*find_module)(struct map_source *source, const struct region *region,
                                         struct faults *faults);
    struct reader *memory;
    struct file_search search;
};

struct mapping {
    struct region region;
    uint64_t serial; /* No other mapping, past or present, has it. */

    struct module_handle *handle;  /* NULL for JIT code, and until the mapping is resolved. */
    const struct elf_image *image; /* The handle's. */
    uint64_t load_bias;
    char *module_path;
    const char *module_name; /* The last part of `module_path`. */
    bool has_stamp;          /* The module's build-id can be read back from the target. */
    bool is_too_large; /* It has no module, since the copy from memory would be past its limit. */
    struct faults faults;

    /* The address map's own. */
    struct module *module;     /* Set while it is pinned. */
    struct root_identity root; /* The target's, when the mapping was resolved. */
    bool is_in_use;
    bool sought_more_tables;
    uint64_t checked_epoch;
    uint64_t checked_round;
    bool has_read_file; /* Since `file_check_time`. */
    bool is_outdated;
    int64_t file_check_time;
    struct file_identity rewritten_file;
    uint64_t names_version;
};

/* Takes over the region's path. */
struct mapping *mapping_create(struct region region);
void mapping_destroy(struct mapping *mapping);

/* Finds the module that `mappings[index]` holds, if any, in place of the one it had. A file that
 * is not the one mapped is never used. */
void mapping_resolve(GPtrArray *mappings, size_t index, struct map_source *source,
                     struct module_cache *cache);

/* Whether the target still has the module's build-id where it was. */
bool mapping_stamp_holds(const struct mapping *mapping, struct reader *memory);

/* What is read from a file while it is being rewritten in place stays wrong, even once its old
 * bytes are back. True if that may have happened since the mapping was resolved. It costs nothing
 * unless `has_read_file` is set, and looks only a few times a second. */
bool mapping_file_was_rewritten(struct mapping *mapping, const struct map_source *source);
