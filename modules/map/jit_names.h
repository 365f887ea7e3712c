/* One target's perf map, which is first read when an address has no name from a module, and then
 * once in each request. Its memory counts toward the cache's limit. For the address map alone. */
#pragma once

#include "modules/map/mapping.h"
#include "modules/symbols/perf_map.h"

struct jit_names {
    struct map_source *source;
    struct module_cache *cache;
    struct perf_map perf_map;
    uint64_t version; /* It changes whenever the names may have. */
    size_t charged_size;
    bool is_needed;
    bool is_fresh; /* It has been read in this request. */
    struct arena frames;
};

void jit_names_init(struct jit_names *names, struct map_source *source, struct module_cache *cache);
void jit_names_deinit(struct jit_names *names);

/* Drops the frames that were handed out, and the perf map too if the cache has no room for it. */
void jit_names_finish_request(struct jit_names *names);

/* Brings `version` up to date, if any address has needed the perf map. */
void jit_names_refresh(struct jit_names *names);

/* `frame` with the function that the perf map has at the address, if any. */
struct source_frames jit_names_find(struct jit_names *names, uint64_t runtime_address,
                                    struct source_frame frame);

/* Why this request has had no names from the perf map, from g_malloc; or NULL. */
char *jit_names_fault(const struct jit_names *names);
