#include "modules/map/address_map.h"

#include "modules/files/debug_fetcher.h"
#include "modules/symbols/perf_map.h"
#include "support/scoped.h"

enum {
    /* Past both, a request reads the map anew only where a library has gone. */
    MAX_LOADS_PER_REQUEST = 16,
    MAX_LOADING_US_PER_REQUEST = 200000,
    REQUESTS_UNTIL_SETTLED = 16,
    /* A process that unloads code may swap two libraries and back between a copy and its check. */
    REQUESTS_AFTER_UNLOAD = 1024,
};

struct span {
    uint64_t start;
    uint64_t end;
};

struct address_map {
    struct map_source *source;
    struct module_cache *cache;
    GPtrArray *mappings;  /* In order of address. */
    GPtrArray *in_use;    /* By this request. */
    GPtrArray *retired;   /* No longer mapped, but this request may hold them. */
    struct mapping *last; /* The last one found, if it needs no check. */
    uint64_t epoch;       /* A check made in this epoch still holds. */
    uint64_t loaded_epoch;
    struct span unloadable; /* Encloses all code that may be unloaded. */
    struct span unloaded;   /* And that which lately has been. */
    struct address_map_counts counts;
    uint64_t check_round;
    struct root_identity root;
    unsigned load_count;
    int64_t loading_us;
    unsigned requests_until_settled;
    struct perf_map perf_map;
    uint64_t perf_map_version;
    size_t perf_map_charge;
    bool needs_perf_map;    /* Some address has had no name from a module. */
    bool has_read_perf_map; /* In this request. */
    struct arena jit_names;
    struct jit_code jit_code;
};

struct address_map *address_map_create(struct map_source *source, struct module_cache *cache) {
    struct address_map *map = g_new0(struct address_map, 1);
    map->source = source;
    map->cache = cache;
    map->mappings = g_ptr_array_new();
    map->in_use = g_ptr_array_new();
    map->retired = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_destroy);
    map->epoch = 1;
    map->perf_map_version = names_version_create();
    return map;
}

void address_map_destroy(struct address_map *map) {
    address_map_finish_request(map);
    g_ptr_array_extend_and_steal(map->retired, map->mappings);
    g_ptr_array_unref(map->retired);
    g_ptr_array_unref(map->in_use);
    perf_map_deinit(&map->perf_map);
    module_cache_charge(map->cache, &map->perf_map_charge, 0);
    jit_code_deinit(&map->jit_code);
    g_free(map);
}

static void release_mappings(struct address_map *map) {
    for (size_t i = 0; i < map->in_use->len; i++) {
        struct mapping *mapping = map->in_use->pdata[i];
        if (g_steal_pointer(&mapping->module))
            module_unpin(mapping->handle);
        mapping->is_in_use = false;
        mapping->sought_more_tables = false;
    }
    g_ptr_array_set_size(map->in_use, 0);
    map->last = NULL;
}

static void charge_perf_map(struct address_map *map) {
    size_t size = perf_map_size(&map->perf_map);
    if (size == map->perf_map_charge ||
        module_cache_charge(map->cache, &map->perf_map_charge, size))
        return;
    perf_map_deinit(&map->perf_map);
    map->perf_map_version = names_version_create();
}

void address_map_finish_request(struct address_map *map) {
    charge_perf_map(map);
    release_mappings(map);
    g_ptr_array_set_size(map->retired, 0);
    arena_deinit(&map->jit_names);
    map->jit_code.is_checked = false;
    map->requests_until_settled -= map->requests_until_settled > 0;
    if (!address_map_is_changing(map))
        map->unloaded = (struct span){0};
    map->has_read_perf_map = false;
    map->load_count = 0;
    map->loading_us = 0;
    map->epoch++;
}

void address_map_expire(struct address_map *map) {
    map->epoch++;
    map->last = NULL;
}

static bool has_loaded_enough(const struct address_map *map) {
    return map->load_count >= MAX_LOADS_PER_REQUEST &&
           map->loading_us >= MAX_LOADING_US_PER_REQUEST;
}

bool address_map_is_changing(const struct address_map *map) {
    return map->requests_until_settled > 0;
}

struct reader *address_map_memory(const struct address_map *map) {
    return map->source->memory;
}

struct jit_code *address_map_jit_code(struct address_map *map) {
    return &map->jit_code;
}

static struct mapping *mapping_at(const struct address_map *map, size_t index) {
    return map->mappings->pdata[index];
}

static bool same_region(const struct region *a, const struct region *b) {
    return a->start == b->start && a->end == b->end && a->file_offset == b->file_offset &&
           a->device == b->device && a->inode == b->inode && a->is_code == b->is_code &&
           a->is_deleted == b->is_deleted && strcmp(a->path, b->path) == 0;
}

static void span_add(struct span *span, const struct region *region) {
    if (region->may_be_unloaded)
        *span = (struct span){span->end ? MIN(span->start, region->start) : region->start,
                              MAX(span->end, region->end)};
}

static bool span_holds(struct span span, uint64_t runtime_address) {
    return runtime_address >= span.start && runtime_address < span.end;
}

static void note_change(struct address_map *map, const struct region *region, unsigned requests) {
    if (region->is_code && region->inode != 0 && map->loaded_epoch != 0)
        map->requests_until_settled = MAX(map->requests_until_settled, requests);
}

static void retire(struct address_map *map, struct mapping *mapping) {
    note_change(map, &mapping->region, REQUESTS_AFTER_UNLOAD);
    span_add(&map->unloaded, &mapping->region);
    g_ptr_array_add(map->retired, mapping);
}

/* Regions that are listed as before keep their mappings, and so their modules. */
static void merge(struct address_map *map, GArray *regions) {
    GPtrArray *merged = g_ptr_array_sized_new(regions->len);
    size_t old = 0;
    map->unloadable = (struct span){0};
    for (size_t i = 0; i < regions->len; i++) {
        struct region *region = &g_array_index(regions, struct region, i);
        span_add(&map->unloadable, region);
        while (old < map->mappings->len && mapping_at(map, old)->region.start < region->start)
            retire(map, mapping_at(map, old++));
        if (old < map->mappings->len && same_region(&mapping_at(map, old)->region, region)) {
            g_ptr_array_add(merged, mapping_at(map, old++));
            g_free(region->path);
        } else {
            note_change(map, region, REQUESTS_UNTIL_SETTLED);
            g_ptr_array_add(merged, mapping_create(*region));
        }
    }
    while (old < map->mappings->len)
        retire(map, mapping_at(map, old++));
    g_ptr_array_unref(map->mappings);
    map->mappings = merged;
    map->last = NULL;
}

bool address_map_load(struct address_map *map) {
    if (map->loaded_epoch == map->epoch)
        return true;
    g_autoptr(GArray) regions = g_array_new(false, false, sizeof(struct region));
    int64_t start = g_get_monotonic_time();
    bool listed = map->source->list(map->source, regions);
    if (listed)
        merge(map, regions);
    map->root = root_identify(map->source->search.target_root);
    map->loaded_epoch = map->epoch;
    map->load_count++;
    map->loading_us += g_get_monotonic_time() - start;
    return listed;
}

static bool locate(const struct address_map *map, uint64_t runtime_address, size_t *index) {
    size_t low = 0;
    size_t high = map->mappings->len;
    while (low < high) {
        *index = low + (high - low) / 2;
        const struct region *region = &mapping_at(map, *index)->region;
        if (runtime_address < region->start)
            high = *index;
        else if (runtime_address >= region->end)
            low = *index + 1;
        else
            return region->is_code;
    }
    return false;
}

bool address_map_is_using(const struct address_map *map, uint64_t runtime_address) {
    size_t index;
    return locate(map, runtime_address, &index) && mapping_at(map, index)->is_in_use;
}

/* Whether a mapping is there by those checks that need no list. */
static bool seems_present(const struct address_map *map, const struct mapping *mapping) {
    return (!mapping->region.may_be_unloaded ||
            map->source->still_has(map->source, &mapping->region)) &&
           (!mapping->has_stamp || mapping_stamp_holds(mapping, map->source->memory));
}

bool address_map_begin_checks(struct address_map *map) {
    map->check_round++;
    return map->unloadable.end && !address_map_is_changing(map);
}

void address_map_check_pointer(struct address_map *map, uint64_t runtime_address) {
    size_t index;
    if (!span_holds(map->unloadable, runtime_address) || !locate(map, runtime_address, &index))
        return;
    struct mapping *mapping = mapping_at(map, index);
    if (!mapping->region.may_be_unloaded || mapping->checked_round == map->check_round)
        return;
    mapping->checked_round = map->check_round;
    if (!seems_present(map, mapping))
        note_change(map, &mapping->region, REQUESTS_AFTER_UNLOAD);
}

struct address_map_counts address_map_counts(const struct address_map *map) {
    return map->counts;
}

void address_map_check_used(struct address_map *map) {
    for (size_t i = 0; i < map->in_use->len; i++) {
        const struct mapping *mapping = map->in_use->pdata[i];
        if (mapping->region.may_be_unloaded && !seems_present(map, mapping))
            note_change(map, &mapping->region, REQUESTS_AFTER_UNLOAD);
    }
}

static bool is_unchanged(const struct address_map *map, struct mapping *mapping) {
    if (mapping->checked_epoch == map->epoch)
        return true;
    if (!mapping->is_in_use && mapping_file_was_rewritten(mapping, map->source))
        return false;
    /* It may have been resolved while its file was being unloaded. */
    if (!mapping->has_stamp && mapping->region.inode != 0 && address_map_is_changing(map))
        return false;
    bool is_listed =
        map->loaded_epoch == map->epoch || (has_loaded_enough(map) && seems_present(map, mapping));
    if (!mapping->has_stamp) /* Resolving again is cheap, unless that means another copy. */
        return is_listed && (mapping->is_in_use ||
                             (mapping->handle && !module_handle_image(mapping->handle)->file));
    return (is_listed || map->source->still_has(map->source, &mapping->region)) &&
           mapping_stamp_holds(mapping, map->source->memory);
}

static void resolve(struct address_map *map, size_t index) {
    struct mapping *mapping = mapping_at(map, index);
    if (mapping->has_stamp)
        note_change(map, &mapping->region, REQUESTS_AFTER_UNLOAD);
    if (mapping->is_in_use) {
        struct region region = mapping->region;
        region.path = g_strdup(region.path);
        g_ptr_array_add(map->retired, mapping);
        map->mappings->pdata[index] = mapping_create(region);
    }
    mapping = mapping_at(map, index);
    uintptr_t old_handle = (uintptr_t)mapping->handle;
    mapping_resolve(map->mappings, index, map->source, map->cache);
    mapping->root = map->root;
    /* Another module's names may be of an older version, so that alone would not show. */
    if ((uintptr_t)mapping->handle != old_handle)
        mapping->serial = names_version_create();
}

static struct mapping *use(struct address_map *map, struct mapping *mapping) {
    map->counts.unloadable_checks +=
        mapping->region.may_be_unloaded && mapping->checked_epoch != map->epoch;
    mapping->checked_epoch = map->epoch;
    if (!mapping->is_in_use) {
        mapping->is_in_use = true;
        mapping->module = mapping->handle ? module_pin(mapping->handle) : NULL;
        g_ptr_array_add(map->in_use, mapping);
    }
    return map->last = mapping;
}

struct mapping *address_map_find(struct address_map *map, uint64_t runtime_address) {
    if (map->last && runtime_address >= map->last->region.start &&
        runtime_address < map->last->region.end)
        return map->last;
    size_t index;
    bool is_known = locate(map, runtime_address, &index);
    if (is_known && is_unchanged(map, mapping_at(map, index)))
        return use(map, mapping_at(map, index));
    if (!has_loaded_enough(map) || (is_known ? !seems_present(map, mapping_at(map, index))
                                             : span_holds(map->unloaded, runtime_address)))
        address_map_load(map);
    if (!locate(map, runtime_address, &index)) {
        map->counts.misses++;
        return NULL;
    }
    if (!is_unchanged(map, mapping_at(map, index)))
        resolve(map, index);
    return use(map, mapping_at(map, index));
}

static struct module_place place_of(const struct address_map *map, const struct mapping *mapping) {
    struct module_place place = {mapping->module_path, map->source->search};
    /* The target has changed its root since. The module is shared with those that have not. */
    if (memcmp(&mapping->root, &map->root, sizeof map->root) != 0)
        place.search.target_root = FILE_OUR_ROOT;
    return place;
}

static struct module_place local_place_of(const struct address_map *map,
                                          const struct mapping *mapping) {
    struct module_place place = place_of(map, mapping);
    place.search.fetcher = NULL;
    return place;
}

const struct cfi_row *address_map_table_row(struct address_map *map, struct mapping *mapping,
                                            uint64_t runtime_address) {
    if (!mapping || !mapping->module)
        return NULL;
    uint64_t elf_address = runtime_address - mapping->load_bias;
    const struct cfi_row *row = module_table_row(mapping->module, elf_address);
    if (row || mapping->sought_more_tables)
        return row;
    mapping->sought_more_tables = true;
    if (!module_find_more_tables(mapping->module, local_place_of(map, mapping)))
        return NULL;
    return module_table_row(mapping->module, elf_address);
}

static void read_perf_map(struct address_map *map) {
    if (map->has_read_perf_map)
        return;
    map->needs_perf_map = map->has_read_perf_map = true;
    struct map_source *source = map->source;
    SCOPED_DESCRIPTOR file = source->open_perf_map ? source->open_perf_map(source) : -1;
    if (perf_map_update(&map->perf_map, file))
        map->perf_map_version = names_version_create();
}

static void refresh_names(struct address_map *map, enum symbol_level level) {
    if (map->needs_perf_map)
        read_perf_map(map);
    for (size_t i = 0; i < map->in_use->len; i++) {
        struct mapping *mapping = map->in_use->pdata[i];
        uint64_t version =
            mapping->module ? module_refresh_names(mapping->module, place_of(map, mapping), level)
                            : 0;
        /* A new version exceeds all before it, so this changes whenever either does. */
        mapping->names_version = MAX(version, map->perf_map_version);
    }
}

void address_map_prepare_names(struct address_map *map, enum symbol_level level) {
    if (level == SYMBOLS_NONE)
        return;
    /* The first pass starts every download, so that they all share the one wait. */
    struct file_search *search = &map->source->search;
    search->wait_until = 0;
    refresh_names(map, level);
    if (search->fetcher) {
        search->wait_until = g_get_monotonic_time() + DOWNLOAD_WAIT_US;
        refresh_names(map, level);
    }
}

struct source_frames address_map_names(struct address_map *map, const struct mapping *mapping,
                                       uint64_t runtime_address, enum symbol_level level) {
    static const struct source_frame nameless;
    if (!mapping || level == SYMBOLS_NONE)
        return (struct source_frames){&nameless, 1};
    struct source_frames names = {&nameless, 1};
    ((struct mapping *)mapping)->has_read_file = true;
    if (mapping->module)
        names = module_names(mapping->module, place_of(map, mapping),
                             runtime_address - mapping->load_bias, level);
    if (names.count > 1 || names.frames->function)
        return names;
    /* The perf map names code in modules too, such as V8's builtins in a stripped libnode. */
    read_perf_map(map);
    struct source_frame frame = *names.frames;
    frame.function = perf_map_find(&map->perf_map, runtime_address);
    return (struct source_frames){arena_copy(&map->jit_names, &frame, sizeof frame), 1};
}

void address_map_warn(const struct address_map *map, GPtrArray *warnings) {
    char *fault = map->has_read_perf_map ? perf_map_fault(&map->perf_map) : NULL;
    if (fault)
        g_ptr_array_add(warnings, fault);
}

void address_map_visit_modules(struct address_map *map, module_visitor *visit, void *context) {
    address_map_load(map);
    const struct mapping *previous = NULL;
    for (size_t i = 0; i < map->mappings->len; i++) {
        const struct mapping *mapping = address_map_find(map, mapping_at(map, i)->region.start);
        if (!mapping || !mapping->module ||
            (previous && previous->handle == mapping->handle &&
             previous->load_bias == mapping->load_bias))
            continue;
        struct module_report report;
        module_report_init(&report, mapping->module, local_place_of(map, mapping));
        visit(context, mapping, &report);
        module_report_deinit(&report);
        previous = mapping;
        release_mappings(map); /* Pinning them all at once could overrun the cache's limit. */
    }
}
