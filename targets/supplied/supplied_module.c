#include "targets/supplied/supplied_module.h"

#include "modules/elf/memory_image.h"

struct seeker {
    struct module_hunt hunt;
    const struct supplied_map *map;
    const char *objection; /* To the last file that was tried. */
    uint64_t load_bias;
};

static bool has_other_build_id(const struct seeker *seeker, const struct elf_image *image) {
    const struct elf_image *headers = seeker->hunt.module->headers;
    if (headers && headers->build_id.size > 0)
        return !bytes_equal(headers->build_id, image->build_id);
    struct bytes given = bytes_slice(
        supplied_memory_view(&seeker->map->memory, seeker->load_bias + image->build_id_address), 0,
        image->build_id.size);
    return image->build_id_address && given.data && !bytes_equal(given, image->build_id);
}

static const char *objection_to(struct seeker *seeker, const struct elf_image *image) {
    uint64_t base = seeker->hunt.module->header_address;
    if (arch_for_elf(image->machine, image->format) != seeker->map->arch)
        return "it is for another architecture";
    if (image_is_debug_file(image) || !loader_find_bias(image, base, &seeker->load_bias))
        return "it has no code";
    if (image->type == ET_EXEC && base == 0)
        seeker->load_bias = 0;
    if (image->type == ET_EXEC && seeker->load_bias != 0)
        return "it cannot be loaded at that base";
    return has_other_build_id(seeker, image) ? "its build-id differs from the one in memory" : NULL;
}

static bool accept(struct module_hunt *hunt, const struct elf_image *image, int root,
                   const char *path) {
    (void)root;
    (void)path;
    struct seeker *seeker = (struct seeker *)hunt;
    seeker->objection = objection_to(seeker, image);
    return !seeker->objection;
}

static void seek_file(struct supplied_map *map, struct loaded_module *module) {
    struct seeker seeker = {{module, map->cache, &map->source.search, accept}, map};
    module_hunt_try_usual_places(&seeker.hunt);
    if (module->handle) {
        const struct elf_image *image = module_handle_image(module->handle);
        uint64_t unmoved;
        loader_find_bias(image, 0, &unmoved);
        module->load_bias = seeker.load_bias;
        module->header_address = seeker.load_bias - unmoved;
        elf_image_destroy(module->headers);
        module->headers = image_copy_headers(image);
    } else if (seeker.objection) {
        faults_add(&module->faults, "%s was not used: %s", module->path, seeker.objection);
    } else if (strchr(module->path, '/')) { /* Debuggers have several names for the vDSO. */
        faults_add(&module->faults, "found no ELF file for %s; give a sysroot that has it",
                   module->path);
    }
}

bool supplied_module_require(struct supplied_map *map, const struct loaded_module *module) {
    if (!module->headers)
        return supplied_map_require(map, module->header_address, HEADER_PAGE_SIZE);
    for (size_t i = 0; i < module->headers->segment_count; i++) {
        const struct elf_segment *segment = &module->headers->segments[i];
        if (memory_image_needs(module->headers, segment) &&
            !supplied_map_require(map, module->load_bias + segment->elf_address,
                                  segment->file_size))
            return false;
    }
    return true;
}

/* The headers alone still give frames a module and an offset, and lead to a debug file. */
static void do_without_file(struct supplied_map *map, struct loaded_module *module) {
    map->reader.has_missed = false;
    uint64_t size = module->headers ? memory_image_size(module->headers) : 0;
    bool is_whole = size <= map->room && supplied_module_require(map, module);
    module->is_wanted = map->reader.has_missed;
    if (module->is_wanted || !module->headers)
        return;
    struct error ignored;
    struct elf_image *image =
        is_whole ? memory_image_create(&map->reader, module->header_address, 0, &ignored) : NULL;
    map->room -= is_whole ? size : 0;
    if (!image) {
        faults_add(&module->faults, "%s could not be copied from memory, so frames may be missing",
                   module->path);
        image = image_copy_headers(module->headers);
    }
    if (image)
        module->handle = module_cache_add(map->cache, image, &map->source.search);
}

struct loaded_module *supplied_module_create(struct supplied_map *map,
                                             const struct supplied_module *given) {
    struct sighting sighting = {given->base, given->path ? (char *)given->path : "", ROLE_LIBRARY};
    map->reader.has_missed = false;
    struct loaded_module *module = loaded_module_create(&sighting, &map->reader, NULL);
    module->was_sought = true;
    if (given->path)
        seek_file(map, module);
    if (!module->handle)
        do_without_file(map, module);
    /* The same image at the same place is then the same region, and keeps its mapping and labels.
     * That mapping has a share of the handle, so no other image can get this number. */
    module->serial = module->handle ? (uintptr_t)module->handle : 1;
    return module;
}
