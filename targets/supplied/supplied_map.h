/* The address map's source for memory and modules that a caller has given. */
#pragma once

#include "targets/module_list.h"
#include "targets/supplied/supplied_memory.h"
#include "unwind/arch/arch.h"

enum {
    MAX_SUPPLIED_COPIES_SIZE = 8 << 20 /* In base64, this leaves room in a message for a stack. */
};

struct supplied_module {
    const char *path; /* Or NULL. */
    uint64_t base;    /* Of the ELF header. It may be 0 for a program at a fixed address. */
    uint64_t size;    /* Without a path, any size but 0 makes this generated code. */
};

struct supplied_map {
    struct map_source source;
    /* Serves stacks and code alike, so that a miss in either ends the walk. What was not given
     * comes from the constant parts of the modules' files. */
    struct reader reader;
    uint64_t missed_size;
    const struct arch *arch;
    struct module_cache *cache;
    struct supplied_memory memory;
    GPtrArray *modules;
    GArray *other_code; /* Regions, in order. */
    uint64_t room;      /* For copies of images. */
};

void supplied_map_init(struct supplied_map *map, const struct arch *arch,
                       struct module_cache *cache);
void supplied_map_deinit(struct supplied_map *map);

/* Replaces all that was given before. A module that the last request had is taken on trust. */
void supplied_map_fill(struct supplied_map *map, const GArray *pieces, const GArray *modules);

/* Looks again for the files that were taken on trust, since a debugger may run a rebuilt program at
 * the same addresses: those that `used` has used, or all if it is NULL. If one differs, all are
 * forgotten, and the map must be filled again. This spoils the record of a miss. */
bool supplied_map_confirm(struct supplied_map *map, const struct address_map *used);

/* Whether a range was given. If not, that is a miss, unless its first gap is unmapped. */
bool supplied_map_require(struct supplied_map *map, uint64_t runtime_address, uint64_t size);
