#include "targets/remote/remote_map.h"

#include "targets/remote/maps_file.h"

static struct remote_map *map_of(struct map_source *source) {
    return CONTAINER_OF(source, struct remote_map, source);
}

void remote_map_ask(struct remote_map *map) {
    if (map->surveyed_run != map->control->run_count)
        survey_ask(&map->survey, !map->target->arch || map->control->has_execed);
    map->surveyed_run = map->control->run_count;
}

bool remote_map_describe(struct remote_map *map, struct error *error) {
    if (map->target->arch && !map->control->has_execed)
        return true;
    if (!survey_describe(&map->survey, error))
        return false;
    map->target->arch = map->survey.description.arch;
    map->control->has_execed = false;
    return true;
}

/* The last module whose header is not above the address. */
static struct remote_module *module_near(const struct remote_map *map, uint64_t runtime_address) {
    size_t low = 0;
    size_t high = map->modules->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (((struct remote_module *)map->modules->pdata[middle])->header_address > runtime_address)
            high = middle;
        else
            low = middle + 1;
    }
    return low > 0 ? map->modules->pdata[low - 1] : NULL;
}

static char *path_of(const struct sighting *sighting, const struct remote_module *program) {
    const struct elf_segment *name = sighting->role == ROLE_LOADER && program
                                         ? elf_image_segment_of_type(program->headers, PT_INTERP)
                                         : NULL;
    const char *path = name ? bytes_string(program->headers->bytes, name->file_offset) : "";
    return g_strdup(*sighting->path ? sighting->path : *path ? path : "[unnamed]");
}

/* A module that is as it was keeps its serial, and so its mappings, and its image. */
static struct remote_module *read_module(struct remote_map *map, const struct sighting *sighting,
                                         const struct remote_module *program) {
    struct remote_module module = {sighting->header_address,
                                   .is_program = sighting->role == ROLE_PROGRAM};
    module.headers = survey_read_headers(&map->survey, module.header_address, &module.load_bias);
    if (!module.headers)
        return NULL;
    module.path = path_of(sighting, program);
    struct remote_module *old = module_near(map, module.header_address);
    if (old && old->header_address == module.header_address &&
        strcmp(old->path, module.path) == 0 &&
        bytes_equal(old->headers->bytes, module.headers->bytes)) {
        module.serial = old->serial;
        if (old->handle && elf_image_is_intact(module_handle_image(old->handle)))
            module.handle = g_steal_pointer(&old->handle);
        module.was_sought = module.handle != NULL;
    } else {
        module.serial = ++map->last_serial;
    }
    return g_memdup2(&module, sizeof module);
}

static int compare_addresses(const void *a, const void *b) {
    uint64_t first = (*(struct remote_module *const *)a)->header_address;
    uint64_t second = (*(struct remote_module *const *)b)->header_address;
    return (first > second) - (first < second);
}

static GPtrArray *module_list_create(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)remote_module_destroy);
}

static void read_modules(struct remote_map *map, const GArray *sightings) {
    for (size_t i = 0; i < sightings->len; i++)
        page_cache_ask(map->control->memory,
                       g_array_index(sightings, struct sighting, i).header_address,
                       REMOTE_PAGE_SIZE);
    GPtrArray *modules = module_list_create();
    const struct remote_module *program = NULL;
    for (size_t i = 0; i < sightings->len; i++) {
        const struct sighting *sighting = &g_array_index(sightings, struct sighting, i);
        struct remote_module *module = read_module(map, sighting, program);
        if (module)
            g_ptr_array_add(modules, module);
        if (sighting->role == ROLE_PROGRAM)
            program = module;
    }
    g_ptr_array_sort(modules, compare_addresses);
    g_ptr_array_unref(map->modules);
    map->modules = modules;
}

/* The loader has no DT_DEBUG through which to find its list, when it is itself the program. */
static bool may_run_loader(const struct remote_map *map, const GArray *sightings) {
    for (size_t i = 0; i < sightings->len; i++) {
        if (g_array_index(sightings, struct sighting, i).role == ROLE_LIBRARY)
            return false;
    }
    for (size_t i = 0; i < map->modules->len; i++) {
        const struct remote_module *module = map->modules->pdata[i];
        if (module->is_program)
            return elf_image_segment_of_type(module->headers, PT_DYNAMIC) &&
                   !elf_image_segment_of_type(module->headers, PT_INTERP);
    }
    return false;
}

static void add_mapped_files(struct remote_map *map, GArray *sightings) {
    map->mapped = maps_file_read(map->control->stub);
    survey_add_mapped_files(sightings, map->mapped);
}

void remote_map_update(struct remote_map *map) {
    if (map->listed_run == map->control->run_count)
        return;
    map->listed_run = map->control->run_count;
    g_clear_pointer(&map->mapped, g_array_unref);
    g_autoptr(GArray) sightings = survey_list_modules(&map->survey);
    /* Going by the last stop's program lets the modules from the maps file keep their images. */
    if (may_run_loader(map, sightings))
        add_mapped_files(map, sightings);
    read_modules(map, sightings);
    if (may_run_loader(map, sightings))
        remote_map_widen(map);
}

bool remote_map_widen(struct remote_map *map) {
    if (map->mapped)
        return false;
    g_autoptr(GArray) sightings = survey_list_modules(&map->survey);
    add_mapped_files(map, sightings);
    read_modules(map, sightings);
    return map->mapped->len > 0;
}

void remote_map_want(struct remote_map *map, uint64_t runtime_address) {
    struct remote_module *module = module_near(map, runtime_address);
    /* The main stack holds the address of the vDSO's header, which lies in its code. */
    if (!module || module->is_wanted || runtime_address == module->header_address)
        return;
    const struct elf_segment *segment =
        elf_image_segment_at(module->headers, runtime_address - module->load_bias);
    module->is_wanted = segment && (segment->flags & PF_X);
}

void remote_map_seek(struct remote_map *map) {
    remote_modules_seek(map->modules, map->control->memory, map->cache, &map->source.search);
}

static void append_regions(const struct remote_module *module, GArray *regions) {
    for (size_t i = 0; i < module->headers->segment_count; i++) {
        const struct elf_segment *segment = &module->headers->segments[i];
        uint64_t start = module->load_bias + segment->elf_address;
        uint64_t end = start + segment->memory_size;
        uint64_t lowest =
            regions->len ? g_array_index(regions, struct region, regions->len - 1).end : 0;
        if (segment->type != PT_LOAD || !(segment->flags & PF_X) || start < lowest || end <= start)
            continue;
        struct region region = {start,
                                end,
                                segment->file_offset,
                                .inode = module->serial,
                                .path = g_strdup(module->path),
                                .is_code = true};
        g_array_append_val(regions, region);
    }
}

static int compare_starts(const void *a, const void *b) {
    uint64_t first = ((const struct region *)a)->start;
    uint64_t second = ((const struct region *)b)->start;
    return (first > second) - (first < second);
}

/* Adds the code that overlaps no module's. Its inode is 0, which is no module's serial. */
static void add_other_code(const GArray *mapped, GArray *regions) {
    size_t count = regions->len;
    size_t next = 0;
    for (size_t i = 0; i < mapped->len; i++) {
        const struct region *seen = &g_array_index(mapped, struct region, i);
        while (next < count && g_array_index(regions, struct region, next).end <= seen->start)
            next++;
        if (!seen->is_code ||
            (next < count && g_array_index(regions, struct region, next).start < seen->end))
            continue;
        struct region region = {seen->start, seen->end, .path = g_strdup(seen->path),
                                .is_code = true};
        g_array_append_val(regions, region);
    }
    g_array_sort(regions, compare_starts);
}

static bool list_regions(struct map_source *source, GArray *regions) {
    struct remote_map *map = map_of(source);
    struct error ignored;
    bool ok = run_control_hold(map->control, &ignored);
    if (ok)
        remote_map_ask(map);
    ok = ok && link_flush(&map->control->stub->link) && remote_map_describe(map, &ignored);
    if (ok)
        remote_map_update(map);
    if (!run_control_release(map->control, &ignored) || !ok)
        return false;
    for (size_t i = 0; i < map->modules->len; i++)
        append_regions(map->modules->pdata[i], regions);
    if (map->mapped)
        add_other_code(map->mapped, regions);
    return true;
}

/* Only the list can tell, and it costs nothing until the process has run. */
static bool still_has(struct map_source *source, const struct region *region) {
    (void)source;
    (void)region;
    return false;
}

static struct module_handle *find_module(struct map_source *source, const struct region *region) {
    struct remote_map *map = map_of(source);
    struct remote_module *module = module_near(map, region->start);
    if (!module || module->serial != region->inode)
        return NULL;
    if (!module->was_sought) {
        struct error ignored;
        module->is_wanted = true;
        if (run_control_hold(map->control, &ignored))
            remote_map_seek(map);
        run_control_release(map->control, &ignored);
    }
    return module->handle ? module_handle_share(module->handle) : NULL;
}

/* The map checks build-ids, which came with the list. */
static bool read_memory(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct remote_map *map = CONTAINER_OF(reader, struct remote_map, memory);
    const struct remote_module *module = module_near(map, address);
    struct bytes known =
        module ? bytes_slice(module->headers->bytes, address - module->header_address, size)
               : (struct bytes){0};
    if (known.data)
        return memcpy(out, known.data, size);
    struct error ignored;
    bool ok = run_control_hold(map->control, &ignored) &&
              page_cache_read(map->control->memory, address, out, size) == size;
    return run_control_release(map->control, &ignored) && ok;
}

void remote_map_init(struct remote_map *map, struct target *target, struct run_control *control,
                     struct module_cache *cache) {
    *map = (struct remote_map){
        .source = {list_regions, still_has, .find_module = find_module, .memory = &map->memory},
        .memory = {read_memory},
        .target = target,
        .control = control,
        .cache = cache,
        .survey.memory = control->memory,
        .modules = module_list_create(),
    };
}

void remote_map_deinit(struct remote_map *map) {
    g_ptr_array_unref(map->modules);
    g_clear_pointer(&map->mapped, g_array_unref);
    survey_deinit(&map->survey);
}
