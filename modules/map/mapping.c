#include "modules/map/mapping.h"

#include "modules/elf/memory_image.h"
#include "support/scoped.h"

enum {
    SAMPLE_SIZE = 1024,
    MAX_NEIGHBOUR_DISTANCE = 8,
    FILE_CHECK_INTERVAL_US = 200000,
};

struct resolver {
    GPtrArray *mappings;
    struct mapping *mapping;
    struct map_source *source;
    struct module_cache *cache;
    bool is_not_elf; /* The very file was opened, and is something else. */
};

struct mapping *mapping_create(struct region region) {
    struct mapping *mapping = g_new0(struct mapping, 1);
    mapping->region = region;
    mapping->serial = names_version_create();
    return mapping;
}

static void drop_module(struct mapping *mapping) {
    g_clear_pointer(&mapping->handle, module_handle_release);
    g_clear_pointer(&mapping->module_path, g_free);
    mapping->image = NULL;
    mapping->module_name = NULL;
    mapping->has_stamp = false;
    mapping->is_too_large = false;
}

void mapping_destroy(struct mapping *mapping) {
    drop_module(mapping);
    faults_deinit(&mapping->faults);
    g_free(mapping->region.path);
    g_free(mapping);
}

static bool memory_holds(struct reader *memory, uint64_t runtime_address, struct bytes expected) {
    uint8_t actual[SAMPLE_SIZE];
    size_t size = MIN(expected.size, sizeof actual);
    return size > 0 && memory->read(memory, runtime_address, actual, size) &&
           memcmp(actual, expected.data, size) == 0;
}

static bool has_build_id_at(const struct elf_image *image, uint64_t load_bias,
                            struct reader *memory) {
    return image->build_id_address &&
           memory_holds(memory, load_bias + image->build_id_address, image->build_id);
}

bool mapping_stamp_holds(const struct mapping *mapping, struct reader *memory) {
    return mapping->has_stamp && has_build_id_at(mapping->image, mapping->load_bias, memory) &&
           elf_image_is_intact(mapping->image);
}

bool mapping_file_was_rewritten(struct mapping *mapping, const struct map_source *source) {
    if (!mapping->has_read_file || !mapping->handle || source->find_module ||
        g_get_monotonic_time() < mapping->file_check_time + FILE_CHECK_INTERVAL_US)
        return mapping->is_outdated;
    mapping->has_read_file = false;
    mapping->file_check_time = g_get_monotonic_time();
    size_t root = source->search.target_root == FILE_OUR_ROOT ? FILE_SEARCH_ROOTS - 1 : 0;
    SCOPED_DESCRIPTOR file = file_search_open(&source->search, root, mapping->region.path);
    struct file_identity now;
    if (file < 0 || !file_identify(file, &now) || now.inode != mapping->region.inode ||
        memcmp(&now, &mapping->image->identity, sizeof now) == 0 ||
        memcmp(&now, &mapping->rewritten_file, sizeof now) == 0)
        return false;
    mapping->rewritten_file = now;
    mapping->is_outdated = true;
    return true;
}

/* Whether the mapping being resolved holds code of `image`, were that loaded with this bias. */
static bool holds_code_of(const struct resolver *resolver, const struct elf_image *image,
                          uint64_t load_bias) {
    const struct region *region = &resolver->mapping->region;
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        uint64_t start = MAX(region->start, load_bias + segment->elf_address);
        if (segment->type != PT_LOAD || !(segment->flags & PF_X) || start >= region->end)
            continue;
        struct bytes code = elf_image_view(image, start - load_bias);
        code.size = MIN(code.size, region->end - start);
        if (elf_image_segment_at(image, start - load_bias) == segment &&
            memory_holds(resolver->source->memory, start, code))
            return true;
    }
    return false;
}

/* `region` is where the file is mapped: the mapping being resolved, or one beside it. */
static bool is_loaded_with(const struct resolver *resolver, const struct region *region,
                           const struct elf_image *image, uint64_t load_bias) {
    bool is_own = region == &resolver->mapping->region;
    if (has_build_id_at(image, load_bias, resolver->source->memory))
        return is_own || holds_code_of(resolver, image, load_bias);
    if (resolver->source->find_module && !image->build_id_address)
        return true;
    if (image->file && image->identity.inode != region->inode)
        return false;
    if (is_own && (!image->file || image->identity.device == region->device))
        return true;
    /* On overlayfs and btrfs, a mapping and its file report different devices. */
    return !image->build_id_address && holds_code_of(resolver, image, load_bias);
}

static bool find_bias(const struct resolver *resolver, const struct region *region,
                      const struct elf_image *image, bool is_code, uint64_t *load_bias) {
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type != PT_LOAD || ((segment->flags & PF_X) != 0) != is_code ||
            segment->file_offset >= region->file_offset + (region->end - region->start) ||
            segment->file_offset + MAX(segment->file_size, 1) <= region->file_offset)
            continue;
        *load_bias =
            region->start - region->file_offset + segment->file_offset - segment->elf_address;
        if (is_loaded_with(resolver, region, image, *load_bias))
            return true;
    }
    return false;
}

/* Takes over `handle`, and makes it the mapping's module if it is the right one. */
static bool offer(struct resolver *resolver, const struct region *region,
                  struct module_handle *handle) {
    const struct elf_image *image = module_handle_image(handle);
    uint64_t load_bias;
    /* lld lets segments share a page of the file, so the offset alone does not tell them apart. */
    if (!find_bias(resolver, region, image, region->is_code, &load_bias) &&
        !find_bias(resolver, region, image, !region->is_code, &load_bias)) {
        module_handle_release(handle);
        return false;
    }
    struct mapping *mapping = resolver->mapping;
    mapping->handle = handle;
    mapping->image = image;
    mapping->load_bias = load_bias;
    mapping->module_path = g_strdup(region->path);
    const char *slash = strrchr(mapping->module_path, '/');
    mapping->module_name = slash ? slash + 1 : mapping->module_path;
    mapping->has_stamp = has_build_id_at(image, load_bias, resolver->source->memory);
    return true;
}

/* Closes `descriptor`, which may be -1. */
static bool offer_file(struct resolver *resolver, const struct region *region, int descriptor) {
    SCOPED_DESCRIPTOR file = descriptor;
    struct error error = {.kind = ERROR_SYSTEM};
    struct module_handle *handle =
        file < 0 ? NULL
                 : module_cache_open(resolver->cache, file, &resolver->source->search, &error);
    resolver->is_not_elf = error.kind == ERROR_BAD_FILE;
    return handle && offer(resolver, region, handle);
}

static bool offer_files(struct resolver *resolver, const struct region *region) {
    struct map_source *source = resolver->source;
    if (offer_file(resolver, region, source->open(source, region)))
        return true;
    if (resolver->is_not_elf)
        return false;
    bool has_other_file = false;
    for (size_t root = 0; root < FILE_SEARCH_ROOTS; root++) {
        int file = file_search_open(&source->search, root, region->path);
        if (offer_file(resolver, region, file))
            return true;
        has_other_file |= file >= 0;
    }
    const char *executable = source->search.executable;
    if (executable && offer_file(resolver, region, file_open_regular(FILE_OUR_ROOT, executable)))
        return true;
    if (has_other_file && region == &resolver->mapping->region)
        faults_add(&resolver->mapping->faults,
                   "the file now at %s was not used: it does not match the one that is loaded",
                   region->path);
    return false;
}

static const struct region *region_at(const struct resolver *resolver, size_t index) {
    return &((const struct mapping *)resolver->mappings->pdata[index])->region;
}

static bool offer_memory(struct resolver *resolver, size_t index) {
    const struct region *region = region_at(resolver, index);
    const struct region *first = region;
    /* With lld, several of a small file's segments start at offset 0. The header's is the first. */
    for (size_t i = index; region->inode && i-- > 0;) {
        const struct region *earlier = region_at(resolver, i);
        if (earlier->inode != region->inode || earlier->file_offset > first->file_offset)
            break;
        first = earlier;
    }
    if (first->file_offset != 0)
        return false;
    struct error error;
    struct elf_image *image = memory_image_create(resolver->source->memory, first->start,
                                                  first->end - first->start, &error);
    resolver->mapping->is_too_large = !image && error.kind == ERROR_LIMIT;
    return image && offer(resolver, region,
                          module_cache_add(resolver->cache, image, &resolver->source->search));
}

/* Huge-page loaders replace a program's code with a copy, and leave its other segments mapped. */
static void offer_neighbour(struct resolver *resolver, size_t index, int direction) {
    const struct region *own = &resolver->mapping->region;
    for (int distance = 0; distance < MAX_NEIGHBOUR_DISTANCE; distance++) {
        index += direction;
        if (index >= resolver->mappings->len || resolver->mapping->handle)
            return;
        const struct region *region = region_at(resolver, index);
        if (region->inode != 0 && region->inode != own->inode) {
            offer_files(resolver, region);
            return;
        }
    }
}

void mapping_resolve(GPtrArray *mappings, size_t index, struct map_source *source,
                     struct module_cache *cache) {
    struct mapping *mapping = mappings->pdata[index];
    struct resolver resolver = {mappings, mapping, source, cache, false};
    const struct region *region = &mapping->region;
    drop_module(mapping);
    faults_deinit(&mapping->faults);
    mapping->has_read_file = true;
    mapping->is_outdated = false;
    mapping->file_check_time = g_get_monotonic_time();
    if (source->find_module) {
        struct module_handle *handle = source->find_module(source, region, &mapping->faults);
        if (handle)
            offer(&resolver, region, handle);
        return;
    }
    if (region->inode != 0 && offer_files(&resolver, region))
        return;
    if ((region->inode != 0 || strcmp(region->path, "[vdso]") == 0) &&
        offer_memory(&resolver, index))
        return;
    offer_neighbour(&resolver, index, -1);
    offer_neighbour(&resolver, index, 1);
}
