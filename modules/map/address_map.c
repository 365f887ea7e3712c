#include "modules/map/address_map.h"

#include "modules/elf/memory_image.h"
#include "modules/files/debug_fetcher.h"
#include "modules/map/jit_names.h"
#include "modules/map/mapping_list.h"

enum {
    /* Past both, a request reads the map anew only where a library has gone. */
    MAX_LOADS_PER_REQUEST = 16,
    MAX_LOADING_US_PER_REQUEST = 200000,
};

struct address_map {
    struct map_source *source;
    struct module_cache *cache;
    struct mapping_list list;
    GPtrArray *in_use;    /* By this request. */
    struct mapping *last; /* The last one found, if it needs no check. */
    uint64_t epoch;       /* A check made in this epoch still holds. */
    uint64_t loaded_epoch;
    uint64_t check_round;
    struct address_map_counts counts;
    struct root_identity root;
    unsigned load_count;
    int64_t loading_us;
    struct jit_names jit_names;
    struct jit_code jit_code;
};

struct address_map *address_map_create(struct map_source *source, struct module_cache *cache) {
    struct address_map *map = g_new(struct address_map, 1);
    *map = (struct address_map){source, cache, .in_use = g_ptr_array_new(), .epoch = 1};
    mapping_list_init(&map->list);
    jit_names_init(&map->jit_names, source, cache);
    return map;
}

void address_map_destroy(struct address_map *map) {
    address_map_finish_request(map);
    mapping_list_deinit(&map->list);
    g_ptr_array_unref(map->in_use);
    jit_names_deinit(&map->jit_names);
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

void address_map_finish_request(struct address_map *map) {
    jit_names_finish_request(&map->jit_names);
    release_mappings(map);
    mapping_list_finish_request(&map->list);
    map->jit_code.is_checked = false;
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
    return map->list.requests_until_settled > 0;
}

struct reader *address_map_memory(const struct address_map *map) {
    return map->source->memory;
}

struct jit_code *address_map_jit_code(struct address_map *map) {
    return &map->jit_code;
}

bool address_map_load(struct address_map *map) {
    if (map->loaded_epoch == map->epoch)
        return true;
    g_autoptr(GArray) regions = g_array_new(false, false, sizeof(struct region));
    int64_t start = g_get_monotonic_time();
    bool listed = map->source->list(map->source, regions);
    if (listed) {
        mapping_list_update(&map->list, regions);
        map->last = NULL;
    }
    map->root = root_identify(map->source->search.target_root);
    map->loaded_epoch = map->epoch;
    map->load_count++;
    map->loading_us += g_get_monotonic_time() - start;
    return listed;
}

bool address_map_is_using(const struct address_map *map, uint64_t runtime_address) {
    const struct mapping *mapping = mapping_list_locate(&map->list, runtime_address, &(size_t){0});
    return mapping && mapping->is_in_use;
}

static bool is_still_listed(const struct address_map *map, const struct mapping *mapping) {
    return map->source->still_has && map->source->still_has(map->source, &mapping->region);
}

/* Whether a mapping is there by those checks that need no list. */
static bool seems_present(const struct address_map *map, const struct mapping *mapping) {
    return (!mapping->region.may_be_unloaded || is_still_listed(map, mapping)) &&
           (!mapping->has_stamp || mapping_stamp_holds(mapping, map->source->memory));
}

bool address_map_begin_checks(struct address_map *map) {
    map->check_round++;
    return map->list.unloadable.end && !address_map_is_changing(map);
}

void address_map_check_pointer(struct address_map *map, uint64_t runtime_address) {
    if (!span_holds(map->list.unloadable, runtime_address))
        return;
    struct mapping *mapping = mapping_list_locate(&map->list, runtime_address, &(size_t){0});
    if (!mapping || !mapping->region.may_be_unloaded || mapping->checked_round == map->check_round)
        return;
    mapping->checked_round = map->check_round;
    if (!seems_present(map, mapping))
        mapping_list_note_unload(&map->list, mapping);
}

struct address_map_counts address_map_counts(const struct address_map *map) {
    return map->counts;
}

void address_map_check_used(struct address_map *map) {
    for (size_t i = 0; i < map->in_use->len; i++) {
        const struct mapping *mapping = map->in_use->pdata[i];
        if (mapping->region.may_be_unloaded && !seems_present(map, mapping))
            mapping_list_note_unload(&map->list, mapping);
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
        return is_listed && (mapping->is_in_use || (mapping->image && !mapping->image->file));
    return (is_listed || is_still_listed(map, mapping)) &&
           mapping_stamp_holds(mapping, map->source->memory);
}

static struct mapping *resolve(struct address_map *map, size_t index) {
    struct mapping *mapping = mapping_list_at(&map->list, index);
    if (mapping->has_stamp)
        mapping_list_note_unload(&map->list, mapping);
    if (mapping->is_in_use)
        mapping_list_renew(&map->list, index);
    mapping = mapping_list_at(&map->list, index);
    uintptr_t old_handle = (uintptr_t)mapping->handle;
    mapping_resolve(map->list.mappings, index, map->source, map->cache);
    mapping->root = map->root;
    /* Another module's names may be of an older version, so that alone would not show. */
    if ((uintptr_t)mapping->handle != old_handle)
        mapping->serial = names_version_create();
    return mapping;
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
    if (map->last && region_holds(&map->last->region, runtime_address))
        return map->last;
    size_t index;
    struct mapping *mapping = mapping_list_locate(&map->list, runtime_address, &index);
    if (mapping && is_unchanged(map, mapping))
        return use(map, mapping);
    if (!has_loaded_enough(map) ||
        (mapping ? !seems_present(map, mapping) : span_holds(map->list.unloaded, runtime_address)))
        address_map_load(map);
    mapping = mapping_list_locate(&map->list, runtime_address, &index);
    if (!mapping) {
        map->counts.misses++;
        return NULL;
    }
    return use(map, is_unchanged(map, mapping) ? mapping : resolve(map, index));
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

static void refresh_names(struct address_map *map, enum symbol_level level) {
    jit_names_refresh(&map->jit_names);
    for (size_t i = 0; i < map->in_use->len; i++) {
        struct mapping *mapping = map->in_use->pdata[i];
        uint64_t version =
            mapping->module ? module_refresh_names(mapping->module, place_of(map, mapping), level)
                            : 0;
        /* A new version exceeds all before it, so this changes whenever either does. */
        mapping->names_version = MAX(version, map->jit_names.version);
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
    return jit_names_find(&map->jit_names, runtime_address, *names.frames);
}

void address_map_warn(const struct address_map *map, GPtrArray *warnings) {
    for (size_t i = 0; i < map->in_use->len; i++) {
        const struct mapping *mapping = map->in_use->pdata[i];
        if (mapping->is_too_large && !mapping->module)
            g_ptr_array_add(
                warnings,
                g_strdup_printf("%s was not copied from memory: it is over the limit of %d GiB",
                                mapping->region.path, MAX_MEMORY_IMAGE_SIZE >> 30));
    }
    char *fault = jit_names_fault(&map->jit_names);
    if (fault)
        g_ptr_array_add(warnings, fault);
}

void address_map_visit_modules(struct address_map *map, module_visitor *visit, void *context) {
    address_map_load(map);
    const struct mapping *previous = NULL;
    for (size_t i = 0; i < map->list.mappings->len; i++) {
        const struct mapping *mapping =
            address_map_find(map, mapping_list_at(&map->list, i)->region.start);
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
