#include "targets/supplied/supplied_module.h"

#include "modules/elf/memory_image.h"
#include "targets/module_hunt.h"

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

/* With no build-id in memory, they are all that there is to go by. */
static bool has_other_headers(const struct elf_image *headers, const struct elf_image *image) {
    return headers && headers->build_id.size == 0 &&
           (headers->entry_address != image->entry_address ||
            headers->segment_count != image->segment_count ||
            memcmp(headers->segments, image->segments,
                   image->segment_count * sizeof *image->segments) != 0);
}

static const char *objection_to(struct seeker *seeker, const struct elf_image *image) {
    const struct loaded_module *module = seeker->hunt.module;
    const char *objection = module_file_objection(image, seeker->map->arch);
    if (objection)
        return objection;
    bool is_fixed = image->type == ET_EXEC;
    seeker->load_bias = is_fixed && module->header_address == 0
                            ? 0
                            : elf_image_load_bias(image, module->header_address);
    if (is_fixed && seeker->load_bias != 0)
        return "it cannot be loaded at that base";
    if (has_other_build_id(seeker, image))
        return "its build-id differs from the one in memory";
    return has_other_headers(module->headers, image) ? "its headers differ from those in memory"
                                                     : NULL;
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
        module->load_bias = seeker.load_bias;
        module->header_address =
            seeker.load_bias - elf_image_load_bias(module_handle_image(module->handle), 0);
        loaded_module_copy_headers(module);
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
    if (!is_whole && size > map->room)
        faults_add(&module->faults,
                   "%s was not copied from memory: the copies would be over the limit of %d MiB",
                   module->path, MAX_SUPPLIED_COPIES_SIZE >> 20);
    else if (!image)
        faults_add(&module->faults, "%s could not be copied from memory, so frames may be missing",
                   module->path);
    loaded_module_adopt(module, image, map->cache, &map->source.search);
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
