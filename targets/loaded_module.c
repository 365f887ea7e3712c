#include "targets/loaded_module.h"

#include "support/scoped.h"

static char *path_of(const struct sighting *sighting, const struct loaded_module *program) {
    const struct elf_segment *name = sighting->role == ROLE_LOADER && program && program->headers
                                         ? elf_image_segment_of_type(program->headers, PT_INTERP)
                                         : NULL;
    const char *path = name ? bytes_string(program->headers->bytes, name->file_offset) : "";
    return g_strdup(*sighting->path ? sighting->path : *path ? path : "[unnamed]");
}

struct loaded_module *loaded_module_create(const struct sighting *sighting, struct reader *memory,
                                           const struct loaded_module *program) {
    struct loaded_module *module = g_new(struct loaded_module, 1);
    *module = (struct loaded_module){sighting->header_address, .path = path_of(sighting, program),
                                     .is_program = sighting->role == ROLE_PROGRAM};
    module->headers = loader_read_headers(memory, module->header_address, &module->load_bias);
    return module;
}

void loaded_module_destroy(struct loaded_module *module) {
    g_clear_pointer(&module->handle, module_handle_release);
    elf_image_destroy(module->headers);
    faults_deinit(&module->faults);
    g_free(module->path);
    g_free(module);
}

const struct elf_segment *loaded_module_constant_segment(const struct loaded_module *module,
                                                         uint64_t runtime_address) {
    uint64_t elf_address = runtime_address - module->load_bias;
    uint64_t page = elf_address - elf_address % HEADER_PAGE_SIZE;
    for (size_t i = 0; module->headers && i < module->headers->segment_count; i++) {
        const struct elf_segment *segment = &module->headers->segments[i];
        if (segment->type == PT_LOAD && !(segment->flags & PF_W) &&
            page + HEADER_PAGE_SIZE > segment->elf_address &&
            page < segment->elf_address + segment->file_size)
            return segment;
    }
    return NULL;
}

size_t loaded_module_read(const struct loaded_module *module, uint64_t runtime_address, void *out,
                          size_t size) {
    const struct elf_segment *segment = loaded_module_constant_segment(module, runtime_address);
    if (!segment || !module->handle)
        return 0;
    uint64_t elf_address = runtime_address - module->load_bias;
    struct bytes rest = bytes_from(module_handle_image(module->handle)->bytes,
                                   elf_address - segment->elf_address + segment->file_offset);
    size = MIN(MIN(size, rest.size), HEADER_PAGE_SIZE - elf_address % HEADER_PAGE_SIZE);
    if (size > 0)
        memcpy(out, rest.data, size);
    return size;
}

struct elf_image *image_copy_headers(const struct elf_image *image) {
    size_t size = MIN(image->bytes.size, HEADER_PAGE_SIZE);
    struct error ignored;
    return elf_image_create_from_bytes(g_memdup2(image->bytes.data, size), size, &ignored);
}

bool image_is_debug_file(const struct elf_image *image) {
    const struct elf_section *text = elf_image_section(image, ".text");
    return text && text->type == SHT_NOBITS;
}

void module_hunt_try(struct module_hunt *hunt, int root, const char *path) {
    SCOPED_DESCRIPTOR file = hunt->module->handle ? -1 : file_open_regular(root, path);
    struct error ignored;
    struct module_handle *handle =
        file < 0 ? NULL : module_cache_open(hunt->cache, file, hunt->search, &ignored);
    if (handle && hunt->accept(hunt, module_handle_image(handle), root, path))
        hunt->module->handle = handle;
    else if (handle)
        module_handle_release(handle);
}

void module_hunt_try_usual_places(struct module_hunt *hunt) {
    const struct file_search *search = hunt->search;
    const char *path = hunt->module->path;
    if (search->executable)
        module_hunt_try(hunt, FILE_OUR_ROOT, search->executable);
    if (search->sysroot != FILE_OUR_ROOT)
        module_hunt_try(hunt, search->sysroot, path);
    module_hunt_try(hunt, FILE_OUR_ROOT, path);
    g_autofree char *name = g_path_get_basename(path);
    for (char **directory = search->debug_directories; directory && *directory; directory++) {
        g_autofree char *beside = g_build_filename(*directory, name, NULL);
        module_hunt_try(hunt, FILE_OUR_ROOT, beside);
    }
}

GPtrArray *module_list_create(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)loaded_module_destroy);
}

static int compare_addresses(const void *a, const void *b) {
    uint64_t first = (*(struct loaded_module *const *)a)->header_address;
    uint64_t second = (*(struct loaded_module *const *)b)->header_address;
    return (first > second) - (first < second);
}

void module_list_sort(GPtrArray *modules) {
    g_ptr_array_sort(modules, compare_addresses);
}

struct loaded_module *module_list_near(const GPtrArray *modules, uint64_t runtime_address) {
    size_t low = 0;
    size_t high = modules->len;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (((struct loaded_module *)modules->pdata[middle])->header_address > runtime_address)
            high = middle;
        else
            low = middle + 1;
    }
    return low > 0 ? modules->pdata[low - 1] : NULL;
}

struct loaded_module *module_list_owner(const GPtrArray *modules, const struct region *region) {
    struct loaded_module *module = module_list_near(modules, region->start);
    return module && module->serial == region->inode ? module : NULL;
}

static void append_regions(const struct loaded_module *module, GArray *regions) {
    for (size_t i = 0; module->headers && i < module->headers->segment_count; i++) {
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
                                .is_deleted = module->is_deleted,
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

void module_list_regions(const GPtrArray *modules, const GArray *mapped, GArray *regions) {
    for (size_t i = 0; i < modules->len; i++)
        append_regions(modules->pdata[i], regions);
    if (mapped)
        add_other_code(mapped, regions);
}

bool loaded_module_is_used(const struct loaded_module *module,
                           const struct address_map *addresses) {
    for (size_t i = 0; module->headers && i < module->headers->segment_count; i++) {
        if (address_map_is_using(addresses,
                                 module->load_bias + module->headers->segments[i].elf_address))
            return true;
    }
    return false;
}

void module_list_warn(const GPtrArray *modules, const struct address_map *addresses,
                      GPtrArray *warnings) {
    for (size_t i = 0; i < modules->len; i++) {
        const struct loaded_module *module = modules->pdata[i];
        /* With no headers it has no mapping, so nothing can show that it matters. */
        if (module->faults.count == 0 ||
            (!module->is_program && module->headers && !loaded_module_is_used(module, addresses)))
            continue;
        for (size_t j = 0; j < module->faults.count; j++)
            g_ptr_array_add(warnings, g_strdup(module->faults.messages[j]));
    }
}
