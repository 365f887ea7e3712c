/* The source of a core's address map. Modules come from NT_FILE or, where there is none, from the
 * loader's list. A module's file is sought when it is first needed. */
#pragma once

#include "targets/core/core_notes.h"
#include "targets/module_list.h"

struct core_map {
    struct map_source source;
    struct reader memory; /* As `core_map_read`. */
    struct core_file *file;
    struct module_cache *cache;
    char *directory; /* The core's. */
    int pid;
    uint64_t vdso_address;
    GPtrArray *modules;
    struct faults faults; /* Of the list as a whole. */
};

void core_map_init(struct core_map *map, struct core_file *file, const char *path,
                   struct module_cache *cache);
void core_map_deinit(struct core_map *map);

/* Lists the modules. The source's search must have been set up. */
void core_map_survey(struct core_map *map, const struct core_notes *notes);

/* The process's memory: what the core holds, and the read-only parts of modules, which most cores
 * leave out. Returns how many bytes from the start of the range are there. */
size_t core_map_read(struct core_map *map, uint64_t runtime_address, void *out, size_t size);

/* Whether a search has gone badly, so that another might find more. */
bool core_map_has_faults(const struct core_map *map);
