#include "targets/core/core_map.h"

#include "targets/core/core_module.h"

static struct core_map *map_of(struct map_source *source) {
    return CONTAINER_OF(source, struct core_map, source);
}

static size_t read_module(struct core_map *map, uint64_t runtime_address, void *out, size_t size) {
    struct loaded_module *module = module_list_near(map->modules, runtime_address);
    if (!module || !loaded_module_constant_segment(module, runtime_address))
        return 0;
    core_module_seek(map, module);
    return loaded_module_read(module, runtime_address, out, size);
}

size_t core_map_read(struct core_map *map, uint64_t runtime_address, void *out, size_t size) {
    size_t done = 0;
    for (size_t count = 1; done < size && count > 0; done += count) {
        uint8_t *next = (uint8_t *)out + done;
        count = core_file_read_memory(map->file, runtime_address + done, next, size - done);
        if (count == 0)
            count = read_module(map, runtime_address + done, next, size - done);
    }
    return done;
}

static bool read_whole(struct reader *reader, uint64_t address, void *out, size_t size) {
    return core_map_read(CONTAINER_OF(reader, struct core_map, memory), address, out, size) == size;
}

static int compare_with_region(const void *address, const void *item) {
    const struct region *region = item;
    return *(const uint64_t *)address < region->start ? -1
                                                      : *(const uint64_t *)address >= region->end;
}

static const struct region *file_at(const GArray *files, uint64_t runtime_address) {
    return files->len == 0 ? NULL
                           : bsearch(&runtime_address, files->data, files->len,
                                     sizeof(struct region), compare_with_region);
}

/* Makes modules of the sightings from `first` on. */
static void add_modules(struct core_map *map, const struct sightings *sightings, size_t first,
                        const GArray *files) {
    const struct loaded_module *program = NULL;
    for (size_t i = 0; i < map->modules->len; i++) {
        if (((const struct loaded_module *)map->modules->pdata[i])->is_program)
            program = map->modules->pdata[i];
    }
    for (size_t i = first; i < sightings->list->len; i++) {
        struct loaded_module *module =
            loaded_module_create(sightings_at(sightings, i), &map->file->memory, program);
        const struct region *file = file_at(files, module->header_address);
        module->is_deleted = file && file->is_deleted;
        module->serial = i + 1;
        bool is_other_data = !module->headers &&
                             core_file_holds(map->file, module->header_address, HEADER_PAGE_SIZE);
        /* Without its headers, only the file can tell where its code is. */
        if (!is_other_data && (!module->headers || module->is_program))
            core_module_seek(map, module);
        /* Of gcore's files, those with no segment at all are data. */
        if (is_other_data || (!module->headers && !module->is_program &&
                              !core_file_segment_at(map->file, module->header_address)))
            loaded_module_destroy(module);
        else
            g_ptr_array_add(map->modules, module);
    }
    module_list_sort(map->modules);
}

void core_map_survey(struct core_map *map, const struct core_notes *notes) {
    map->pid = notes->pid;
    struct loader loader = {&map->memory, map->file->format, notes->auxv};
    map->vdso_address = loader_auxv_value(&loader, AT_SYSINFO_EHDR);
    const struct region *file = file_at(notes->files, loader_program_address(&loader));
    g_autofree char *path = file ? g_strdup(file->path) : loader_program_path(&loader);
    SCOPED_SIGHTINGS sightings;
    sightings_init(&sightings, &loader, *path ? path : notes->name);
    /* The way to the loader's list may lead through the program's file. */
    add_modules(map, &sightings, 0, notes->files);
    size_t count = sightings.list->len;
    if (notes->files->len > 0)
        sightings_add_mapped_files(&sightings, notes->files);
    else
        sightings_add_link_maps(&sightings, &loader);
    sightings_add_loader(&sightings, &loader);
    add_modules(map, &sightings, count, notes->files);
    sightings_report(&sightings, &map->faults);
}

static bool list_regions(struct map_source *source, GArray *regions) {
    struct core_map *map = map_of(source);
    g_autoptr(GArray) code = g_array_new(false, false, sizeof(struct region));
    uint64_t end = 0;
    for (size_t i = 0; i < map->file->load.count; i++) {
        const struct range *range = &map->file->load.ranges[i];
        const struct elf_segment *segment =
            &g_array_index(map->file->segments, struct elf_segment, range->value);
        if (!(segment->flags & PF_X) || range->start < end)
            continue;
        struct region region = {range->start, range->end, .path = "", .is_code = true};
        region.is_missing_vdso =
            range->start != 0 && range->start == map->vdso_address && segment->file_size == 0;
        g_array_append_val(code, region);
        end = range->end;
    }
    module_list_regions(map->modules, code, regions);
    return true;
}

static bool still_has(struct map_source *source, const struct region *region) {
    (void)source;
    (void)region;
    return true;
}

static struct module_handle *find_module(struct map_source *source, const struct region *region,
                                         struct faults *faults) {
    struct core_map *map = map_of(source);
    struct loaded_module *module = module_list_owner(map->modules, region);
    if (!module)
        return NULL;
    core_module_seek(map, module);
    faults_add_all(faults, &module->faults);
    return module->handle ? module_handle_share(module->handle) : NULL;
}

/* The one in /tmp could be of any process that has had this pid. */
static int open_perf_map(struct map_source *source) {
    const struct core_map *map = map_of(source);
    g_autofree char *path = g_strdup_printf("%s/perf-%d.map", map->directory, map->pid);
    return file_open_regular(FILE_OUR_ROOT, path);
}

bool core_map_has_faults(const struct core_map *map) {
    for (size_t i = 0; i < map->modules->len; i++) {
        if (((const struct loaded_module *)map->modules->pdata[i])->faults.count > 0)
            return true;
    }
    return false;
}

void core_map_init(struct core_map *map, struct core_file *file, const char *path,
                   struct module_cache *cache) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    *map = (struct core_map){
        .source = {list_regions, still_has, .open_perf_map = open_perf_map,
                   .find_module = find_module, .memory = &map->memory},
        .memory = {read_whole},
        .file = file,
        .cache = cache,
        .directory = g_path_get_dirname(absolute),
        .modules = module_list_create(),
    };
}

void core_map_deinit(struct core_map *map) {
    g_ptr_array_unref(map->modules);
    faults_deinit(&map->faults);
    g_free(map->directory);
}
