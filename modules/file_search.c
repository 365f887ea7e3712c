#include "modules/file_search.h"

#include "support/scoped.h"

static const char *without_prefix(const char *path, const char *prefix) {
    bool has_prefix = prefix && g_str_has_prefix(path, prefix) && path[strlen(prefix)] == '/';
    return has_prefix ? path + strlen(prefix) : path;
}

int file_search_open(const struct file_search *search, size_t root_index, const char *path) {
    int roots[FILE_SEARCH_ROOTS] = {search->target_root, search->sysroot, FILE_OUR_ROOT};
    if (root_index == FILE_SEARCH_ROOTS - 1)
        return file_open_regular(FILE_OUR_ROOT, path);
    if (roots[root_index] == FILE_OUR_ROOT)
        return -1;
    return file_open_regular(roots[root_index], without_prefix(path, search->root_prefix));
}

static void consider(struct file_hunt *hunt, int descriptor, const char *path) {
    SCOPED_DESCRIPTOR file = descriptor;
    struct error ignored;
    struct elf_image *image = file < 0 ? NULL : elf_image_create(file, &ignored);
    if (image && hunt->accept(hunt, image, path)) {
        hunt->image = image;
        hunt->path = g_strdup(path);
    } else {
        elf_image_destroy(image);
    }
}

void hunt_try(struct file_hunt *hunt, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!hunt->image)
        consider(hunt, file_open_regular(FILE_OUR_ROOT, path), path);
}

void hunt_try_roots(struct file_hunt *hunt, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < FILE_SEARCH_ROOTS && !hunt->image; i++)
        consider(hunt, file_search_open(hunt->search, i, path), path);
}

void hunt_try_debug_directories(struct file_hunt *hunt, const char *name) {
    for (char **directory = hunt->search->debug_directories; directory && *directory; directory++)
        hunt_try(hunt, "%s/%s", *directory, name);
}
