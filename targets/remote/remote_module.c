#include "targets/remote/remote_module.h"

#include "modules/elf/memory_image.h"
#include "targets/module_hunt.h"
#include "targets/remote/file_sections.h"

struct seeker {
    struct reader reader;
    struct page_cache *memory;
    struct module_cache *cache;
    const struct file_search *search;
    uint64_t room;
    bool has_holes;
};

/* A stub could give any bytes for a build-id, so its copies serve only its own address. Stripping
 * keeps the build-id, but changes the ELF header. */
static char *copy_name(const struct seeker *seeker, const struct loaded_module *module,
                       bool lacks_sections) {
    struct bytes page = module->headers->bytes;
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, page.data, page.size);
    return g_strdup_printf("%s%s at %zu:%s from %s", digest, lacks_sections ? " in part" : "",
                           strlen(module->path), module->path, seeker->memory->stub->link.address);
}

static bool accept_build(struct module_hunt *hunt, const struct elf_image *image, int root,
                         const char *path) {
    (void)root;
    (void)path;
    const struct elf_image *headers = hunt->module->headers;
    return bytes_equal(image->build_id, headers->build_id) &&
           !module_file_objection(image, arch_for_elf(headers->machine, headers->format));
}

static void note_lost_sections(struct loaded_module *module) {
    faults_add(&module->faults,
               "the symbols or tables of %s were not fetched: they are over the limit of %d MiB",
               module->path, MAX_FILE_SECTIONS_SIZE >> 20);
}

static bool find_copy(const struct seeker *seeker, struct loaded_module *module,
                      bool lacks_sections) {
    g_autofree char *name = copy_name(seeker, module, lacks_sections);
    module->handle = module_cache_find_named(seeker->cache, name, seeker->search);
    return module->handle != NULL;
}

static void look_here(const struct seeker *seeker, struct loaded_module *module) {
    const struct file_search *search = seeker->search;
    if (module->headers->build_id.size == 0)
        return;
    module_hunt_try_usual_places(
        &(struct module_hunt){module, seeker->cache, search, accept_build});
    if (!module->handle && !find_copy(seeker, module, false) && find_copy(seeker, module, true))
        note_lost_sections(module);
}

/* False if the module is too large to copy. */
static bool ask_segments(struct seeker *seeker, struct loaded_module *module) {
    const struct elf_image *headers = module->headers;
    if (!module_list_take_room(&seeker->room, module, memory_image_size(headers)))
        return false;
    for (size_t i = 0; i < headers->segment_count; i++) {
        const struct elf_segment *segment = &headers->segments[i];
        if (memory_image_needs(module->headers, segment))
            page_cache_ask(seeker->memory, module->load_bias + segment->elf_address,
                           segment->file_size);
    }
    return true;
}

/* /proc has the program's very file, whatever became of its path. For a library, only a build-id in
 * the first page can show that the file is the one that is loaded. */
static struct file_sections *ask_sections(struct seeker *seeker,
                                          const struct loaded_module *module) {
    struct stub *stub = seeker->memory->stub;
    char program[32];
    g_snprintf(program, sizeof program, "/proc/%d/exe", stub->pid);
    const char *path = module->is_program                   ? program
                       : module->headers->build_id.size > 0 ? module->path
                                                            : "";
    return file_sections_ask(stub, path, module->headers, &seeker->room);
}

static bool read_noting_holes(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct seeker *seeker = CONTAINER_OF(reader, struct seeker, reader);
    bool is_whole = page_cache_read(seeker->memory, address, out, size) == size;
    seeker->has_holes |= !is_whole;
    return is_whole;
}

static void assemble(struct seeker *seeker, struct loaded_module *module,
                     const struct file_sections *sections) {
    struct error ignored;
    seeker->has_holes = module->headers->build_id.size == 0 || file_sections_fell_short(sections);
    struct elf_image *image =
        memory_image_create(&seeker->reader, module->header_address, 0, &ignored);
    image = image ? file_sections_graft(sections, image) : NULL;
    if (!image)
        return;
    bool lacks_sections = file_sections_are_over_limit(sections);
    if (lacks_sections)
        note_lost_sections(module);
    /* A copy with holes must not hide a whole one that could be made later. */
    g_autofree char *name = copy_name(seeker, module, lacks_sections);
    module->handle = seeker->has_holes
                         ? module_cache_add(seeker->cache, image, seeker->search)
                         : module_cache_add_named(seeker->cache, name, image, seeker->search);
}

void remote_modules_seek(GPtrArray *modules, struct page_cache *memory, struct module_cache *cache,
                         const struct file_search *search) {
    struct seeker seeker = {
        {read_noting_holes}, memory, cache, search, module_list_copy_room(modules)};
    g_autofree struct file_sections **sections = g_new0(struct file_sections *, modules->len);
    for (size_t i = 0; i < modules->len; i++) {
        struct loaded_module *module = modules->pdata[i];
        if (!module->is_wanted || module->was_sought)
            continue;
        module->was_sought = true;
        faults_deinit(&module->faults);
        look_here(&seeker, module);
        if (!module->handle && ask_segments(&seeker, module))
            sections[i] = ask_sections(&seeker, module);
    }
    bool is_fetched = link_flush(&memory->stub->link);
    for (size_t i = 0; i < modules->len; i++) {
        if (sections[i] && is_fetched)
            assemble(&seeker, modules->pdata[i], sections[i]);
        g_clear_pointer(&sections[i], file_sections_destroy);
    }
}
