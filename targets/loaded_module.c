#include "targets/loaded_module.h"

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

bool loaded_module_is_used(const struct loaded_module *module,
                           const struct address_map *addresses) {
    for (size_t i = 0; module->headers && i < module->headers->segment_count; i++) {
        if (address_map_is_using(addresses,
                                 module->load_bias + module->headers->segments[i].elf_address))
            return true;
    }
    return false;
}

static struct elf_image *copy_first_page(const struct elf_image *image) {
    size_t size = MIN(image->bytes.size, HEADER_PAGE_SIZE);
    struct error ignored;
    return elf_image_create_from_bytes(g_memdup2(image->bytes.data, size), size, &ignored);
}

void loaded_module_copy_headers(struct loaded_module *module) {
    elf_image_destroy(module->headers);
    module->headers = copy_first_page(module_handle_image(module->handle));
}

void loaded_module_adopt(struct loaded_module *module, struct elf_image *copy,
                         struct module_cache *cache, const struct file_search *search) {
    if (!copy && module->headers)
        copy = copy_first_page(module->headers);
    if (copy)
        module->handle = module_cache_add(cache, copy, search);
}
