#include "modules/files/file_search.h"

#include "modules/files/debug_fetcher.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <sys/stat.h>

enum {
    STATX_UNIQUE_MOUNT = 0x4000 /* STATX_MNT_ID_UNIQUE, of Linux 6.8. Older kernels ignore it. */
};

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

struct root_identity root_identify(int root) {
    struct statx status;
    if (root == FILE_OUR_ROOT ||
        statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID | STATX_UNIQUE_MOUNT, &status) != 0)
        return (struct root_identity){0};
    return (struct root_identity){status.stx_mnt_id, status.stx_ino};
}

static void append_path(GByteArray *key, const char *path) {
    g_byte_array_append(key, (const uint8_t *)path, strlen(path) + 1);
}

void file_search_append_key(const struct file_search *search, GByteArray *key) {
    struct root_identity roots[] = {root_identify(search->target_root),
                                    root_identify(search->sysroot)};
    g_byte_array_append(key, (const uint8_t *)roots, sizeof roots);
    append_path(key, search->executable ? search->executable : "");
    for (char **directory = search->debug_directories; directory && *directory; directory++)
        append_path(key, *directory);
}

void found_file_deinit(struct found_file *file) {
    elf_image_destroy(file->image);
    g_free(file->path);
    *file = (struct found_file){0};
}

bool found_file_was_overwritten(const struct found_file *file, const struct file_search *search) {
    if (!file->image)
        return false;
    const struct file_identity *then = &file->image->identity;
    for (size_t i = 0; i < FILE_SEARCH_ROOTS; i++) {
        SCOPED_DESCRIPTOR descriptor = file_search_open(search, i, file->path);
        struct file_identity now;
        if (descriptor >= 0 && file_identify(descriptor, &now) && now.device == then->device &&
            now.inode == then->inode && memcmp(&now, then, sizeof now) != 0)
            return true;
    }
    return !elf_image_is_intact(file->image);
}

static void consider(struct file_hunt *hunt, int descriptor, const char *path) {
    SCOPED_DESCRIPTOR file = descriptor;
    struct error ignored;
    struct elf_image *image = file < 0 ? NULL : elf_image_create(file, &ignored);
    if (image && hunt->accept(hunt, image, path)) {
        hunt->found = (struct found_file){image, g_strdup(path)};
    } else {
        elf_image_destroy(image);
    }
}

void hunt_try(struct file_hunt *hunt, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!hunt->found.image)
        consider(hunt, file_open_regular(FILE_OUR_ROOT, path), path);
}

void hunt_try_roots(struct file_hunt *hunt, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *path = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < FILE_SEARCH_ROOTS && !hunt->found.image; i++)
        consider(hunt, file_search_open(hunt->search, i, path), path);
}

void hunt_try_debug_directories(struct file_hunt *hunt, const char *name) {
    for (char **directory = hunt->search->debug_directories; directory && *directory; directory++)
        hunt_try(hunt, "%s/%s", *directory, name);
}

void hunt_try_build_id(struct file_hunt *hunt, struct bytes build_id) {
    if (build_id.size < 2)
        return;
    g_autofree char *id = bytes_to_hex(build_id);
    g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", id, id + 2);
    hunt_try_debug_directories(hunt, name);
    hunt_try_roots(hunt, DEBUG_ROOT "/%s", name);
}

char *hunt_try_download(struct file_hunt *hunt, struct bytes build_id, const char *path) {
    const struct file_search *search = hunt->search;
    if (hunt->found.image || !search->fetcher || build_id.size == 0)
        return NULL;
    g_autofree char *label = g_path_get_basename(path);
    g_autofree char *outcome =
        debug_fetcher_get(search->fetcher, build_id, label, search->wait_until);
    if (outcome[0] != '/')
        return g_steal_pointer(&outcome);
    hunt_try(hunt, "%s", outcome);
    return NULL;
}
