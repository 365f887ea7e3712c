#include "targets/module_hunt.h"

#include "support/scoped.h"

/* It has the build-id and the headers of its module, but not the code. */
static bool is_debug_file(const struct elf_image *image) {
    const struct elf_section *text = elf_image_section(image, ".text");
    return text && text->type == SHT_NOBITS;
}

static bool is_cut_short(const struct elf_image *image) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type == PT_LOAD && segment->file_size > 0 &&
            !bytes_slice(image->bytes, segment->file_offset, segment->file_size).data)
            return true;
    }
    return false;
}

const char *module_file_objection(const struct elf_image *image, const struct arch *arch) {
    if (arch_for_elf(image->machine, image->format) != arch)
        return "it is for another architecture";
    if (is_debug_file(image) || !elf_image_is_loadable(image))
        return "it has no code";
    return is_cut_short(image) ? "it is cut short" : NULL;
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
