#include "targets/file_target.h"

#include "support/scoped.h"

#include <errno.h>

struct file_target {
    struct target target;
    struct map_source source;
    struct reader no_memory;
    struct module_cache *cache;
    char *path;
};

static struct module_handle *open_module(const struct file_target *file, struct error *error) {
    SCOPED_DESCRIPTOR descriptor = file_open_regular(FILE_OUR_ROOT, file->path);
    if (descriptor < 0) {
        error_format(error, ERROR_BAD_FILE, "cannot open %s: %s", file->path,
                     errno == EINVAL ? "not a regular file" : g_strerror(errno));
        return NULL;
    }
    struct error cause;
    struct module_handle *handle =
        module_cache_open(file->cache, descriptor, &file->source.search, &cause);
    if (!handle)
        error_format(error, cause.kind, "%s: %s", file->path, cause.message);
    return handle;
}

static bool list_segments(struct map_source *source, GArray *regions) {
    struct file_target *file = CONTAINER_OF(source, struct file_target, source);
    struct error ignored;
    struct module_handle *handle = open_module(file, &ignored);
    if (!handle)
        return false;
    const struct elf_image *image = module_handle_image(handle);
    uint64_t end = 0;
    for (size_t i = 0; i < image->segment_count; i++) {
        const struct elf_segment *segment = &image->segments[i];
        if (segment->type != PT_LOAD || !(segment->flags & PF_X) || segment->elf_address < end ||
            segment->elf_address + segment->memory_size <= segment->elf_address)
            continue;
        end = segment->elf_address + segment->memory_size;
        struct region region = {segment->elf_address,  end,
                                segment->file_offset,  image->identity.device,
                                image->identity.inode, g_strdup(file->path),
                                .is_code = true};
        g_array_append_val(regions, region);
    }
    module_handle_release(handle);
    return true;
}

static int open_file(struct map_source *source, const struct region *region) {
    (void)source;
    return file_open_regular(FILE_OUR_ROOT, region->path);
}

static bool read_nothing(struct reader *reader, uint64_t address, void *out, size_t size) {
    (void)reader;
    (void)address;
    (void)out;
    return size == 0;
}

static bool check(struct target *target, enum thread_state *state, struct error *error) {
    struct file_target *file = (struct file_target *)target;
    struct module_handle *handle = open_module(file, error);
    if (!handle)
        return false;
    bool is_linked = elf_image_is_loadable(module_handle_image(handle));
    module_handle_release(handle);
    *state = THREAD_STOPPED;
    return is_linked ||
           FAIL(error, ERROR_BAD_FILE,
                "%s has no addresses of its own; give a program or a shared library", file->path);
}

static void destroy(struct target *target) {
    g_free(((struct file_target *)target)->path);
    g_free(target);
}

struct target *file_target_create(const char *path, const struct target_options *options,
                                  struct error *error) {
    static const struct target_operations operations = {.check = check, .destroy = destroy};
    struct file_target *file = g_new(struct file_target, 1);
    char *real_path = realpath(path, NULL); /* A debug link is relative to the real file. */
    *file = (struct file_target){
        .target.operations = &operations,
        .source = {.list = list_segments, .open = open_file, .memory = &file->no_memory},
        .no_memory = {read_nothing},
        .cache = options->cache,
        .path = real_path ? real_path : g_strdup(path),
    };
    if (target_init(&file->target, &file->source, options, error))
        return &file->target;
    target_destroy(&file->target);
    return NULL;
}
