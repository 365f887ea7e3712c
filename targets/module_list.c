#include "targets/module_list.h"

enum {
    MAX_COPIES_SIZE = 1 << 30
};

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
                                .is_code = true, .is_missing_vdso = seen->is_missing_vdso};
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

uint64_t module_list_copy_room(const GPtrArray *modules) {
    uint64_t room = MAX_COPIES_SIZE;
    for (size_t i = 0; i < modules->len; i++) {
        const struct loaded_module *module = modules->pdata[i];
        if (module->handle)
            room -= MIN(room, elf_image_heap_size(module_handle_image(module->handle)));
    }
    return room;
}

bool module_list_take_room(uint64_t *room, struct loaded_module *module, uint64_t size) {
    if (size > *room) {
        faults_add(&module->faults,
                   "%s was not copied from memory: the copies would be over the limit of %d GiB",
                   module->path, MAX_COPIES_SIZE >> 30);
        return false;
    }
    *room -= size;
    return true;
}

void module_list_warn(const GPtrArray *modules, const struct address_map *addresses,
                      GPtrArray *warnings) {
    for (size_t i = 0; i < modules->len; i++) {
        const struct loaded_module *module = modules->pdata[i];
        /* With no headers it has no mapping, so nothing can show that it matters. */
        if (module->faults.count == 0 ||
            (!module->is_program && module->headers && !loaded_module_is_used(module, addresses)))
            continue;
        faults_warn(&module->faults, warnings);
    }
}
