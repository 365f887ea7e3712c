#include "modules/debug_file.h"

#include "modules/debug_fetcher.h"
#include "modules/debug_section.h"

#include <libdeflate.h>

#define DEBUG_ROOT "/usr/lib/debug"

struct debug_hunt {
    struct file_hunt hunt;
    struct bytes build_id;
    const struct elf_image *module; /* NULL when hunting for a supplement. */
    struct debug_history *history;
    bool checks_crc;
    uint32_t crc;
};

void found_file_deinit(struct found_file *file) {
    elf_image_destroy(file->image);
    g_free(file->path);
    *file = (struct found_file){0};
}

void debug_history_refuse(struct debug_history *history, const struct elf_image *image) {
    history->refused[history->refused_count++ % MAX_FAULTS] = image->identity;
}

static bool was_refused(const struct debug_history *history, const struct elf_image *image) {
    for (size_t i = 0; i < MAX_FAULTS; i++) {
        if (memcmp(&history->refused[i], &image->identity, sizeof image->identity) == 0)
            return true;
    }
    return false;
}

static bool adds_something(const struct elf_image *module, const struct elf_image *image) {
    return debug_section_find(image, "info") || debug_section_find(image, "frame") ||
           (elf_image_section_of_type(image, SHT_SYMTAB) &&
            !elf_image_section_of_type(module, SHT_SYMTAB));
}

static bool accept(struct file_hunt *base, const struct elf_image *image, const char *path) {
    struct debug_hunt *hunt = (struct debug_hunt *)base;
    bool same_build = bytes_equal(image->build_id, hunt->build_id);
    if (!hunt->module)
        return same_build;
    if (image->identity.inode == hunt->module->identity.inode &&
        image->identity.device == hunt->module->identity.device)
        return false;
    if (was_refused(hunt->history, image))
        return false;
    const char *fault = NULL;
    if (!same_build && hunt->build_id.size > 0)
        fault = "its build-id differs";
    else if (hunt->checks_crc &&
             libdeflate_crc32(0, image->bytes.data, image->bytes.size) != hunt->crc)
        fault = "its CRC differs from the one in .gnu_debuglink";
    else if (image->section_count == 0)
        fault = "it has no section headers, so it may be cut short";
    if (fault) {
        faults_add(&hunt->history->faults, "%s was not used: %s", path, fault);
        debug_history_refuse(hunt->history, image);
    }
    return !fault && adds_something(hunt->module, image);
}

static void try_build_id(struct debug_hunt *hunt) {
    if (hunt->build_id.size < 2)
        return;
    g_autofree char *id = bytes_to_hex(hunt->build_id);
    g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", id, id + 2);
    hunt_try_debug_directories(&hunt->hunt, name);
    hunt_try_roots(&hunt->hunt, DEBUG_ROOT "/%s", name);
}

static void try_debug_link(struct debug_hunt *hunt, const char *path) {
    const struct elf_section *section = elf_image_section(hunt->module, ".gnu_debuglink");
    if (!section)
        return;
    struct cursor cursor = cursor_at(section->bytes, 0, hunt->module->format);
    const char *name = cursor_string(&cursor);
    cursor_bytes(&cursor, -cursor.position % 4);
    hunt->crc = (uint32_t)cursor_unsigned(&cursor, 4);
    if (cursor.failed || strchr(name, '/'))
        return;
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *full_name = g_build_filename(directory, name, NULL);
    const char *prefix = hunt->hunt.search->root_prefix;
    size_t prefix_length = prefix && g_str_has_prefix(full_name, prefix) ? strlen(prefix) : 0;
    hunt->checks_crc = true;
    hunt_try_debug_directories(&hunt->hunt, name);
    hunt_try_debug_directories(&hunt->hunt, full_name + prefix_length);
    hunt_try_roots(&hunt->hunt, "%s", full_name);
    hunt_try_roots(&hunt->hunt, "%s/.debug/%s", directory, name);
    hunt_try_roots(&hunt->hunt, DEBUG_ROOT "%s", full_name + prefix_length);
    hunt->checks_crc = false;
}

static bool accept_copy(struct file_hunt *base, const struct elf_image *image, const char *path) {
    return bytes_equal(image->build_id, ((struct debug_hunt *)base)->build_id) &&
           accept(base, image, path);
}

/* These places are guesses, so a file there that does not match is no fault. */
static void try_unstripped_copy(struct debug_hunt *hunt, const char *path) {
    const struct file_search *search = hunt->hunt.search;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *debug_name = g_strconcat(name, ".debug", NULL);
    hunt->hunt.accept = accept_copy;
    if (search->executable)
        hunt_try(&hunt->hunt, "%s", search->executable);
    hunt_try_debug_directories(&hunt->hunt, debug_name);
    hunt_try_debug_directories(&hunt->hunt, name);
    if (search->sysroot != FILE_OUR_ROOT)
        hunt_try_roots(&hunt->hunt, "%s", path);
    hunt->hunt.accept = accept;
}

static struct found_file finish_with_download(struct debug_hunt *hunt, const char *path) {
    const struct file_search *search = hunt->hunt.search;
    if (!hunt->hunt.image && search->fetcher && hunt->build_id.size > 0) {
        g_autofree char *label = g_path_get_basename(path);
        g_autofree char *downloaded =
            debug_fetcher_get(search->fetcher, hunt->build_id, label, search->wait_until);
        if (downloaded)
            hunt_try(&hunt->hunt, "%s", downloaded);
    }
    return (struct found_file){hunt->hunt.image, hunt->hunt.path};
}

struct found_file debug_file_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search, struct debug_history *history) {
    struct debug_hunt hunt = {.hunt = {.search = search, .accept = accept},
                              .build_id = image->build_id,
                              .module = image,
                              .history = history};
    try_build_id(&hunt);
    try_debug_link(&hunt, path);
    if (image->build_id.size > 0)
        try_unstripped_copy(&hunt, path);
    return finish_with_download(&hunt, path);
}

const char *debug_supplement_name(const struct elf_image *image) {
    const struct elf_section *section = elf_image_section(image, ".gnu_debugaltlink");
    const char *name = section ? bytes_string(section->bytes, 0) : "";
    return *name && strlen(name) + 1 < section->bytes.size ? name : NULL;
}

struct found_file debug_supplement_find(const struct elf_image *image, const char *path,
                                        const struct file_search *search) {
    const char *name = debug_supplement_name(image);
    struct bytes link = elf_image_section(image, ".gnu_debugaltlink")->bytes;
    struct debug_hunt hunt = {.hunt = {.search = search, .accept = accept},
                              .build_id = bytes_from(link, strlen(name) + 1)};
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *base_name = g_path_get_basename(name);
    if (name[0] == '/')
        hunt_try_roots(&hunt.hunt, "%s", name);
    else
        hunt_try_roots(&hunt.hunt, "%s/%s", directory, name);
    try_build_id(&hunt);
    /* A debug tree that was unpacked elsewhere, or reached through a .build-id link. */
    const char *in_tree = strstr(name, ".dwz/");
    hunt_try_debug_directories(&hunt.hunt, in_tree ? in_tree : base_name);
    hunt_try_roots(&hunt.hunt, DEBUG_ROOT "/%s", in_tree ? in_tree : base_name);
    hunt_try_roots(&hunt.hunt, "%s/%s", directory, base_name);
    return finish_with_download(&hunt, name);
}
