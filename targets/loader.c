#include "targets/loader.h"

enum {
    MAX_MODULES = 8192,
    MAX_DYNAMIC_ENTRIES = 1024,
};

/* The words of the loader's struct r_debug and struct link_map. */
enum {
    R_DEBUG_MAP = 1,
    LINK_MAP_BIAS = 0,
    LINK_MAP_NAME = 1,
    LINK_MAP_NEXT = 3,
};

uint64_t loader_auxv_value(const struct loader *loader, uint64_t type) {
    struct cursor cursor = cursor_at(loader->auxv, 0, loader->format);
    for (uint64_t entry_type; (entry_type = cursor_word(&cursor)) != AT_NULL;) {
        uint64_t value = cursor_word(&cursor);
        if (entry_type == type)
            return value;
    }
    return 0;
}

uint64_t loader_program_address(const struct loader *loader) {
    return loader_auxv_value(loader, AT_PHDR) / HEADER_PAGE_SIZE * HEADER_PAGE_SIZE;
}

static char *path_at(const struct loader *loader, uint64_t address) {
    char path[PATH_MAX];
    size_t size = 0;
    while (address && size < sizeof path &&
           loader->memory->read(loader->memory, address + size, &path[size], 1) && path[size])
        size++;
    return g_strndup(path, size);
}

char *loader_program_path(const struct loader *loader) {
    return path_at(loader, loader_auxv_value(loader, AT_EXECFN));
}

struct elf_image *loader_read_headers(struct reader *memory, uint64_t header_address,
                                      uint64_t *load_bias) {
    uint8_t *page = g_malloc(HEADER_PAGE_SIZE);
    size_t size =
        memory->read(memory, header_address, page, HEADER_PAGE_SIZE) ? HEADER_PAGE_SIZE : 0;
    struct error ignored;
    struct elf_image *headers = elf_image_create_from_bytes(page, size, &ignored);
    if (headers && !elf_image_is_loadable(headers))
        g_clear_pointer(&headers, elf_image_destroy);
    if (headers)
        *load_bias = elf_image_load_bias(headers, header_address);
    return headers;
}

static void sighting_deinit(void *sighting) {
    g_free(((struct sighting *)sighting)->path);
}

void sightings_init(struct sightings *sightings, const struct loader *loader,
                    const char *program_path) {
    *sightings = (struct sightings){g_array_new(false, false, sizeof(struct sighting))};
    g_array_set_clear_func(sightings->list, sighting_deinit);
    sightings_add(sightings, loader_program_address(loader), g_strdup(program_path), ROLE_PROGRAM);
    sightings_add(sightings, loader_auxv_value(loader, AT_SYSINFO_EHDR), g_strdup(VDSO_PATH),
                  ROLE_VDSO);
}

void sightings_deinit(struct sightings *sightings) {
    g_array_unref(sightings->list);
    address_table_deinit(&sightings->addresses);
}

void sightings_report(const struct sightings *sightings, struct faults *faults) {
    if (sightings->is_cut)
        faults_add(faults, "modules were left out: there are more than the limit of %d",
                   MAX_MODULES);
}

void sightings_add(struct sightings *sightings, uint64_t header_address, char *path,
                   enum module_role role) {
    bool is_new = header_address != 0 && !address_table_get(&sightings->addresses, header_address);
    sightings->is_cut |= is_new && sightings->list->len == MAX_MODULES;
    if (!is_new || sightings->is_cut) {
        g_free(path);
        return;
    }
    struct sighting sighting = {header_address, path, role};
    g_array_append_val(sightings->list, sighting);
    address_table_put(&sightings->addresses, header_address, path);
}

/* 0 if it cannot be read. */
static uint64_t word_at(const struct loader *loader, uint64_t address, size_t index) {
    uint64_t value = 0;
    if (address)
        reader_word(loader->memory, address + index * loader->format.word_size, loader->format,
                    &value);
    return value;
}

static uint64_t find_r_debug(const struct loader *loader) {
    uint64_t address = loader_program_address(loader);
    uint64_t load_bias;
    struct elf_image *headers =
        address ? loader_read_headers(loader->memory, address, &load_bias) : NULL;
    const struct elf_segment *dynamic =
        headers ? elf_image_segment_of_type(headers, PT_DYNAMIC) : NULL;
    uint64_t entries = dynamic ? load_bias + dynamic->elf_address : 0;
    elf_image_destroy(headers);
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES && word_at(loader, entries, 2 * i) != DT_NULL; i++) {
        if (word_at(loader, entries, 2 * i) == DT_DEBUG)
            return word_at(loader, entries, 2 * i + 1);
    }
    return 0;
}

void sightings_add_link_maps(struct sightings *sightings, const struct loader *loader) {
    uint64_t entry = word_at(loader, find_r_debug(loader), R_DEBUG_MAP);
    for (size_t i = 0; entry && i <= MAX_MODULES; i++) {
        sightings_add(sightings, word_at(loader, entry, LINK_MAP_BIAS),
                      path_at(loader, word_at(loader, entry, LINK_MAP_NAME)), ROLE_LIBRARY);
        entry = word_at(loader, entry, LINK_MAP_NEXT);
    }
}

void sightings_add_loader(struct sightings *sightings, const struct loader *loader) {
    sightings_add(sightings, loader_auxv_value(loader, AT_BASE), g_strdup(""), ROLE_LOADER);
}

void sightings_add_mapped_files(struct sightings *sightings, const GArray *regions) {
    const struct region *first = NULL;
    for (size_t i = 0; i < regions->len; i++) {
        const struct region *region = &g_array_index(regions, struct region, i);
        bool is_same_file =
            first && first->inode == region->inode && first->device == region->device;
        /* With lld, several adjoining segments of a small file start at offset 0. */
        if (region->inode != 0 && region->file_offset == 0 &&
            !(is_same_file && region[-1].file_offset == 0 && region[-1].end == region->start))
            first = region;
        else if (!is_same_file)
            continue;
        if (region->is_code)
            sightings_add(sightings, first->start, g_strdup(first->path), ROLE_LIBRARY);
    }
}
