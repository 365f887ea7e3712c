#include "targets/supplied/supplied_map.h"

#include "targets/supplied/supplied_module.h"

enum {
    MAX_MODULE_SPAN = 1 << 30
};

static struct supplied_map *map_of(struct map_source *source) {
    return CONTAINER_OF(source, struct supplied_map, source);
}

static void note_gap(struct supplied_map *map, uint64_t runtime_address, uint64_t size) {
    if (map->reader.has_missed || supplied_memory_is_unmapped(&map->memory, runtime_address))
        return;
    map->reader.has_missed = true;
    map->reader.missed_address = runtime_address;
    map->missed_size = size;
}

bool supplied_map_require(struct supplied_map *map, uint64_t runtime_address, uint64_t size) {
    size_t given = supplied_memory_view(&map->memory, runtime_address).size;
    if (given < size)
        note_gap(map, runtime_address + given, size - given);
    return given >= size;
}

static size_t read_some(struct supplied_map *map, uint64_t address, void *out, size_t size) {
    struct bytes given = supplied_memory_view(&map->memory, address);
    if (given.size > 0) {
        memcpy(out, given.data, MIN(size, given.size));
        return MIN(size, given.size);
    }
    const struct loaded_module *module = module_list_near(map->modules, address);
    return module ? loaded_module_read(module, address, out, size) : 0;
}

/* After a miss nothing is readable, so that no strategy can learn a rule from a guess. */
static bool read_whole(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct supplied_map *map = CONTAINER_OF(reader, struct supplied_map, reader);
    uint64_t highest = word_wrap(map->arch->format, UINT64_MAX);
    if (reader->has_missed || address > highest || size > highest - address)
        return false;
    for (size_t done = 0, count; done < size; done += count) {
        count = read_some(map, address + done, (uint8_t *)out + done, size - done);
        if (count == 0) {
            note_gap(map, address + done, size - done);
            return false;
        }
    }
    return true;
}

static bool list_regions(struct map_source *source, GArray *regions) {
    module_list_regions(map_of(source)->modules, map_of(source)->other_code, regions);
    return true;
}

/* Only a walk that reaches a module without an image asks for that module's bytes. */
static struct module_handle *find_module(struct map_source *source, const struct region *region,
                                         struct faults *faults) {
    (void)faults;
    struct supplied_map *map = map_of(source);
    struct loaded_module *module = module_list_near(map->modules, region->start);
    if (!module ||
        (region->inode ? module->serial != region->inode : module->header_address != region->start))
        return NULL;
    if (module->is_wanted)
        supplied_module_require(map, module);
    return module->handle ? module_handle_share(module->handle) : NULL;
}

static int compare_bases(const void *a, const void *b) {
    uint64_t first = ((const struct supplied_module *)a)->base;
    uint64_t second = ((const struct supplied_module *)b)->base;
    return (first > second) - (first < second);
}

/* A maps file lists a module once for each segment. */
static bool repeats_last(const struct supplied_map *map, const struct supplied_module *given) {
    const struct loaded_module *last = module_list_near(map->modules, UINT64_MAX);
    if (!last || !given->path || strcmp(last->path, given->path) != 0)
        return false;
    uint64_t start = 0;
    uint64_t end = MAX_MODULE_SPAN;
    if (last->headers)
        elf_image_extent(last->headers, &start, &end);
    return given->base - last->header_address < end - start && (last->headers || last->is_wanted);
}

static void add_code(struct supplied_map *map, uint64_t start, uint64_t size) {
    GArray *code = map->other_code;
    struct region region = {start, start + MIN(size, UINT64_MAX - start), .path = "",
                            .is_code = true};
    struct region *last = code->len ? &g_array_index(code, struct region, code->len - 1) : NULL;
    if (last && start < last->end)
        last->end = MAX(last->end, region.end);
    else if (region.end > start)
        g_array_append_val(code, region);
}

static uint64_t span_of(const struct supplied_module *given, size_t count) {
    for (size_t i = 1; i < count; i++) {
        bool is_repeat = given->path && g_strcmp0(given[i].path, given->path) == 0;
        if (!is_repeat && given[i].base > given->base)
            return MIN(given[i].base - given->base, MAX_MODULE_SPAN);
    }
    return MAX_MODULE_SPAN;
}

/* Moves out the module that the last request had there, if that one had its file. */
static struct loaded_module *take_earlier(GPtrArray *earlier, const struct supplied_module *given) {
    struct loaded_module *old = module_list_near(earlier, given->base);
    const struct elf_image *image = old && old->handle ? module_handle_image(old->handle) : NULL;
    if (!image || !image->file || old->header_address != given->base ||
        g_strcmp0(old->path, given->path) != 0 || !elf_image_is_intact(image))
        return NULL;
    struct loaded_module *module = g_memdup2(old, sizeof *old);
    *old = (struct loaded_module){old->header_address};
    module->was_sought = false;
    return module;
}

static void add_modules(struct supplied_map *map, GPtrArray *earlier,
                        const struct supplied_module *given, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!given[i].path && given[i].size) {
            add_code(map, given[i].base, given[i].size);
            continue;
        }
        if (repeats_last(map, &given[i]))
            continue;
        struct loaded_module *module = take_earlier(earlier, &given[i]);
        if (!module)
            module = supplied_module_create(map, &given[i]);
        g_ptr_array_add(map->modules, module);
        /* Until its headers come, any address up to the next module may be its code. */
        if (module->is_wanted && !module->headers)
            add_code(map, given[i].base, span_of(&given[i], count - i));
    }
    module_list_sort(map->modules);
}

void supplied_map_fill(struct supplied_map *map, const GArray *pieces, const GArray *modules) {
    supplied_memory_deinit(&map->memory);
    supplied_memory_init(&map->memory, pieces);
    g_autoptr(GPtrArray) earlier = map->modules;
    map->modules = module_list_create();
    g_array_set_size(map->other_code, 0);
    map->room = MAX_SUPPLIED_COPIES_SIZE;
    g_autoptr(GArray) sorted = g_array_new(false, false, sizeof(struct supplied_module));
    g_array_sort(g_array_append_vals(sorted, modules->data, modules->len), compare_bases);
    add_modules(map, earlier, (struct supplied_module *)sorted->data, sorted->len);
    map->reader.has_missed = false;
}

bool supplied_map_confirm(struct supplied_map *map, const struct address_map *used) {
    g_autoptr(GPtrArray) modules = g_steal_pointer(&map->modules);
    map->modules = module_list_create(); /* So that no file is read in place of given memory. */
    for (size_t i = 0; i < modules->len; i++) {
        const struct loaded_module *module = modules->pdata[i];
        if (module->was_sought || (used && !loaded_module_is_used(module, used)))
            continue;
        struct loaded_module *fresh = supplied_module_create(
            map, &(struct supplied_module){module->path, module->header_address});
        bool is_same = fresh->handle == module->handle;
        loaded_module_destroy(fresh);
        if (!is_same)
            return false;
    }
    g_ptr_array_extend_and_steal(map->modules, g_steal_pointer(&modules));
    return true;
}

/* It has no `still_has`, so each request must load the list. */
void supplied_map_init(struct supplied_map *map, const struct arch *arch,
                       struct module_cache *cache) {
    *map = (struct supplied_map){
        .source = {list_regions, .find_module = find_module, .memory = &map->reader},
        .reader = {read_whole},
        .arch = arch,
        .cache = cache,
        .modules = module_list_create(),
        .other_code = g_array_new(false, false, sizeof(struct region)),
    };
}

void supplied_map_deinit(struct supplied_map *map) {
    supplied_memory_deinit(&map->memory);
    g_ptr_array_unref(map->modules);
    g_array_unref(map->other_code);
}
