#include "targets/remote/remote_module.h"

#include "modules/elf/memory_image.h"
#include "targets/remote/file_sections.h"

enum {
    MAX_COPIES_SIZE = 1 << 30 /* For each target. */
};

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
static char *copy_name(const struct seeker *seeker, const struct loaded_module *module) {
    struct bytes page = module->headers->bytes;
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, page.data, page.size);
    return g_strdup_printf("%s at %zu:%s from %s", digest, strlen(module->path), module->path,
                           seeker->memory->stub->link.address);
}

static bool accept_build(struct module_hunt *hunt, const struct elf_image *image, int root,
                         const char *path) {
    (void)root;
    (void)path;
    return bytes_equal(image->build_id, hunt->module->headers->build_id) &&
           !image_is_debug_file(image);
}

static void look_here(const struct seeker *seeker, struct loaded_module *module) {
    const struct file_search *search = seeker->search;
    if (module->headers->build_id.size == 0)
        return;
    module_hunt_try_usual_places(
        &(struct module_hunt){module, seeker->cache, search, accept_build});
    g_autofree char *copy = copy_name(seeker, module);
    if (!module->handle)
        module->handle = module_cache_find_named(seeker->cache, copy, search);
}

/* False if the module is too large to copy. */
static bool ask_segments(struct seeker *seeker, const struct loaded_module *module) {
    const struct elf_image *headers = module->headers;
    uint64_t size = memory_image_size(headers);
    if (size > seeker->room)
        return false;
    seeker->room -= size;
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

static uint64_t room_beside(const GPtrArray *modules) {
    uint64_t room = MAX_COPIES_SIZE;
    for (size_t i = 0; i < modules->len; i++) {
        const struct loaded_module *module = modules->pdata[i];
        if (module->handle)
            room -= MIN(room, elf_image_heap_size(module_handle_image(module->handle)));
    }
    return room;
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
    /* A copy with holes must not hide a whole one that could be made later. */
    g_autofree char *name = copy_name(seeker, module);
    module->handle = seeker->has_holes
                         ? module_cache_add(seeker->cache, image, seeker->search)
                         : module_cache_add_named(seeker->cache, name, image, seeker->search);
}

void remote_modules_seek(GPtrArray *modules, struct page_cache *memory, struct module_cache *cache,
                         const struct file_search *search) {
    struct seeker seeker = {{read_noting_holes}, memory, cache, search, room_beside(modules)};
    g_autofree struct file_sections **sections = g_new0(struct file_sections *, modules->len);
    for (size_t i = 0; i < modules->len; i++) {
        struct loaded_module *module = modules->pdata[i];
        if (!module->is_wanted || module->was_sought)
            continue;
        module->was_sought = true;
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
