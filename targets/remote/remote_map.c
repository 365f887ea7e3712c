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

/* A module that is as it was keeps its serial, and so its mappings, and its image. */
static struct loaded_module *read_module(struct remote_map *map, const struct sighting *sighting,
                                         const struct loaded_module *program) {
    struct loaded_module *module =
        loaded_module_create(sighting, &map->control->memory->reader, program);
    if (!module->headers) {
        loaded_module_destroy(module);
        return NULL;
    }
    struct loaded_module *old = module_list_near(map->modules, module->header_address);
    if (old && old->header_address == module->header_address &&
        strcmp(old->path, module->path) == 0 &&
        bytes_equal(old->headers->bytes, module->headers->bytes)) {
        module->serial = old->serial;
        if (old->handle && elf_image_is_intact(module_handle_image(old->handle)))
            module->handle = g_steal_pointer(&old->handle);
        faults_add_all(&module->faults, &old->faults);
        module->was_sought = module->handle != NULL;
    } else {
        module->serial = ++map->last_serial;
    }
    return module;
}

static void read_modules(struct remote_map *map, const struct sightings *sightings) {
    for (size_t i = 0; i < sightings->list->len; i++)
        page_cache_ask(map->control->memory, sightings_at(sightings, i)->header_address,
                       REMOTE_PAGE_SIZE);
    GPtrArray *modules = module_list_create();
    const struct loaded_module *program = NULL;
    for (size_t i = 0; i < sightings->list->len; i++) {
        const struct sighting *sighting = sightings_at(sightings, i);
        struct loaded_module *module = read_module(map, sighting, program);
        if (module)
            g_ptr_array_add(modules, module);
        if (sighting->role == ROLE_PROGRAM)
            program = module;
    }
    module_list_sort(modules);
    g_ptr_array_unref(map->modules);
    map->modules = modules;
    sightings_report(sightings, &map->faults);
}

/* The loader has no DT_DEBUG through which to find its list, when it is itself the program. */
static bool may_run_loader(const struct remote_map *map, const struct sightings *sightings) {
    for (size_t i = 0; i < sightings->list->len; i++) {
        if (sightings_at(sightings, i)->role == ROLE_LIBRARY)
            return false;
    }
    for (size_t i = 0; i < map->modules->len; i++) {
        const struct loaded_module *module = map->modules->pdata[i];
        if (module->is_program)
            return elf_image_segment_of_type(module->headers, PT_DYNAMIC) &&
                   !elf_image_segment_of_type(module->headers, PT_INTERP);
    }
    return false;
}

static void add_mapped_files(struct remote_map *map, struct sightings *sightings) {
    map->mapped = maps_file_read(map->control->stub, &map->faults);
    sightings_add_mapped_files(sightings, map->mapped);
}

void remote_map_update(struct remote_map *map) {
    if (map->listed_run == map->control->run_count)
        return;
    map->listed_run = map->control->run_count;
    g_clear_pointer(&map->mapped, g_array_unref);
    faults_deinit(&map->faults);
    SCOPED_SIGHTINGS sightings;
    survey_list_modules(&map->survey, &sightings);
    /* Going by the last stop's program lets the modules from the maps file keep their images. */
    if (may_run_loader(map, &sightings))
        add_mapped_files(map, &sightings);
    read_modules(map, &sightings);
    if (may_run_loader(map, &sightings))
        remote_map_widen(map);
}

bool remote_map_widen(struct remote_map *map) {
    if (map->mapped)
        return false;
    SCOPED_SIGHTINGS sightings;
    survey_list_modules(&map->survey, &sightings);
    add_mapped_files(map, &sightings);
    read_modules(map, &sightings);
    return map->mapped->len > 0;
}

void remote_map_want(struct remote_map *map, uint64_t runtime_address) {
    struct loaded_module *module = module_list_near(map->modules, runtime_address);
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
    module_list_regions(map->modules, map->mapped, regions);
    return true;
}

static struct module_handle *find_module(struct map_source *source, const struct region *region,
                                         struct faults *faults) {

    struct remote_map *map = map_of(source);
    struct loaded_module *module = module_list_owner(map->modules, region);
    if (!module)
        return NULL;
    if (!module->was_sought) {
        struct error ignored;
        module->is_wanted = true;
        if (run_control_hold(map->control, &ignored))
            remote_map_seek(map);
        run_control_release(map->control, &ignored);
    }
    faults_add_all(faults, &module->faults);
    return module->handle ? module_handle_share(module->handle) : NULL;
}

/* The map checks build-ids, which came with the list. */
static bool read_memory(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct remote_map *map = CONTAINER_OF(reader, struct remote_map, memory);
    const struct loaded_module *module = module_list_near(map->modules, address);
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

/* It has no `still_has`: only the list can tell, and that costs nothing until the process has run.
 */
void remote_map_init(struct remote_map *map, struct target *target, struct run_control *control,
                     struct module_cache *cache) {
    *map = (struct remote_map){
        .source = {list_regions, .find_module = find_module, .memory = &map->memory},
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
    faults_deinit(&map->faults);
    survey_deinit(&map->survey);
}
