#include "modules/map/jit_names.h"

#include "support/scoped.h"

void jit_names_init(struct jit_names *names, struct map_source *source,
                    struct module_cache *cache) {
    *names = (struct jit_names){source, cache, .version = names_version_create()};
}

void jit_names_deinit(struct jit_names *names) {
    arena_deinit(&names->frames);
    perf_map_deinit(&names->perf_map);
    module_cache_charge(names->cache, &names->charged_size, 0);
}

void jit_names_finish_request(struct jit_names *names) {
    arena_deinit(&names->frames);
    names->is_fresh = false;
    size_t size = perf_map_size(&names->perf_map);
    if (size == names->charged_size ||
        module_cache_charge(names->cache, &names->charged_size, size))
        return;
    perf_map_deinit(&names->perf_map);
    names->version = names_version_create();
}

void jit_names_refresh(struct jit_names *names) {
    if (!names->is_needed || names->is_fresh)
        return;
    names->is_fresh = true;
    struct map_source *source = names->source;
    SCOPED_DESCRIPTOR file = source->open_perf_map ? source->open_perf_map(source) : -1;
    if (perf_map_update(&names->perf_map, file))
        names->version = names_version_create();
}

struct source_frames jit_names_find(struct jit_names *names, uint64_t runtime_address,
                                    struct source_frame frame) {
    names->is_needed = true;
    jit_names_refresh(names);
    frame.function = perf_map_find(&names->perf_map, runtime_address);
    return (struct source_frames){arena_copy(&names->frames, &frame, sizeof frame), 1};
}

char *jit_names_fault(const struct jit_names *names) {
    return names->is_fresh ? perf_map_fault(&names->perf_map) : NULL;
}
