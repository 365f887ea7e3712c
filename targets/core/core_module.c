#include "targets/core/core_module.h"

#include "modules/elf/memory_image.h"
#include "targets/core/core_match.h"
#include "targets/module_hunt.h"

#include <sys/stat.h>

struct seeker {
    struct module_hunt hunt;
    const struct core_map *map;
    struct faults refusals;    /* They matter only if no other file is found. */
    struct file_identity last; /* Several paths may lead to one file. */
};

/* Whether it is the file that the process's own path leads to, which is where a rebuild goes. One
 * that is anywhere else was put there, or named, for this core. */
static bool is_in_place(const struct seeker *seeker, const struct elf_image *image) {
    const char *path = seeker->hunt.module->path;
    g_autofree char *from_core = g_canonicalize_filename(path, seeker->map->directory);
    const char *const places[] = {path, from_core};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        struct stat status;
        if (stat(places[i], &status) == 0 && status.st_dev == image->identity.device &&
            status.st_ino == image->identity.inode)
            return true;
    }
    return false;
}

static bool may_be_rebuilt(const struct seeker *seeker, const struct elf_image *image,
                           struct core_match match) {
    return match.evidence != EVIDENCE_PROOF &&
           (seeker->hunt.module->is_deleted ||
            image->identity.modified_ns > seeker->map->file->identity.modified_ns);
}

static char *describe_doubt(const struct loaded_module *module) {
    return g_strdup_printf(
        "it %s, and the core has too little of it to show that it is the same "
        "build; if it is, copy it to another directory and give %s",
        module->is_deleted ? "was replaced while the process ran" : "is newer than the core",
        module->is_program ? "the copy as the executable" : "that as a debug directory");
}

static bool accept(struct module_hunt *hunt, const struct elf_image *image, int root,
                   const char *path) {
    struct seeker *seeker = (struct seeker *)hunt;
    struct loaded_module *module = hunt->module;
    bool is_given = path == hunt->search->executable;
    if (is_given && !module->is_program && !(module->headers && module->headers->build_id.size))
        return false;
    if (memcmp(&seeker->last, &image->identity, sizeof seeker->last) == 0)
        return false;
    if (!is_given || module->is_program)
        seeker->last = image->identity;
    struct core_match match = core_match(seeker->map->file, module, image);
    bool is_doubtful = !match.objection && may_be_rebuilt(seeker, image, match);
    g_autofree char *doubt =
        is_doubtful && is_in_place(seeker, image) ? describe_doubt(module) : NULL;
    if (doubt)
        match.objection = doubt;
    const char *place = root == FILE_OUR_ROOT ? "" : " in the sysroot";
    if (match.objection && (!is_given || module->is_program))
        faults_add(is_given ? &module->faults : &seeker->refusals, "%s%s was not used: %s", path,
                   place, match.objection);
    else if (!match.objection && (is_doubtful || match.evidence == EVIDENCE_LAYOUT))
        faults_add(
            &module->faults,
            "%s%s was used, but the core has too little of it to show that it is the same build",
            path, place);
    return !match.objection;
}

/* A core is written where the process ran, and is often sent on along with its files. */
static void try_beside_core(struct module_hunt *hunt, const char *directory) {
    const char *path = hunt->module->path;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *beside = g_build_filename(directory, name, NULL);
    g_autofree char *below = g_canonicalize_filename(path, directory);
    if (!g_path_is_absolute(path))
        module_hunt_try(hunt, FILE_OUR_ROOT, below);
    module_hunt_try(hunt, FILE_OUR_ROOT, beside);
}

/* Not the vDSO; nor the loader, while the program that would name it is missing. */
static bool has_file(const struct loaded_module *module) {
    return module->is_program || (module->path[0] != '[' || !g_str_has_suffix(module->path, "]"));
}

static bool holds_image(const struct core_file *file, const struct loaded_module *module) {
    for (size_t i = 0; i < module->headers->segment_count; i++) {
        const struct elf_segment *segment = &module->headers->segments[i];
        if (memory_image_needs(module->headers, segment) &&
            !core_file_holds(file, module->load_bias + segment->elf_address, segment->file_size))
            return false;
    }
    return true;
}

static struct elf_image *copy_image(const struct core_map *map, struct loaded_module *module) {
    if (!module->headers || !holds_image(map->file, module))
        return NULL;
    const struct elf_segment *first = core_file_segment_at(map->file, module->header_address);
    uint64_t mapped_size = first && strcmp(module->path, VDSO_PATH) == 0 ? first->file_size : 0;
    uint64_t room = module_list_copy_room(map->modules);
    if (!module_list_take_room(&room, module, MAX(memory_image_size(module->headers), mapped_size)))
        return NULL;
    struct error ignored;
    return memory_image_create(&map->file->memory, module->header_address, mapped_size, &ignored);
}

static void do_without_file(struct core_map *map, struct loaded_module *module) {
    struct elf_image *image = copy_image(map, module);
    if (has_file(module))
        faults_add(&module->faults, "found no file that matches %s, so %s; give %s", module->path,
                   image ? "its frames may lack names"
                         : "its frames, and their callers, may be missing",
                   module->is_program ? "one as the executable" : "a sysroot that has it");
    loaded_module_adopt(module, image, map->cache, &map->source.search);
}

void core_module_seek(struct core_map *map, struct loaded_module *module) {
    if (module->was_sought &&
        (!module->handle || elf_image_is_intact(module_handle_image(module->handle))))
        return;
    module->was_sought = true;
    g_clear_pointer(&module->handle, module_handle_release);
    faults_deinit(&module->faults);
    struct seeker seeker = {{module, map->cache, &map->source.search, accept}, map};
    if (has_file(module)) {
        module_hunt_try_usual_places(&seeker.hunt);
        try_beside_core(&seeker.hunt, map->directory);
    }
    if (!module->handle) {
        faults_add_all(&module->faults, &seeker.refusals);
        do_without_file(map, module);
    } else if (!module->headers) {
        loaded_module_copy_headers(module);
        module->load_bias =
            elf_image_load_bias(module_handle_image(module->handle), module->header_address);
    }
    faults_deinit(&seeker.refusals);
}
