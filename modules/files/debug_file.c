#include "modules/files/debug_file.h"

#include "modules/elf/debug_section.h"
#include "modules/elf/elf_symbol.h"

#include <libdeflate.h>

struct debug_hunt {
    struct file_hunt hunt;
    const struct elf_image *module;
    struct debug_history *history;
    bool needs_dwarf;
    bool checks_crc;
    uint32_t crc;
};

void debug_history_deinit(struct debug_history *history) {
    faults_deinit(&history->faults);
    g_free(history->download_fault);
}

void debug_history_report(const struct debug_history *history, struct faults *faults) {
    faults_add_all(faults, &history->faults);
    if (history->download_fault)
        faults_add(faults, "debuginfod: %s", history->download_fault);
}

static bool was_refused(const struct debug_history *history, const struct elf_image *image) {
    for (size_t i = 0; i < MAX_FAULTS; i++) {
        if (memcmp(&history->refused[i], &image->identity, sizeof image->identity) == 0)
            return true;
    }
    return false;
}

void debug_history_refuse(struct debug_history *history, const struct elf_image *image) {
    if (!was_refused(history, image))
        history->refused[history->refused_count++ % MAX_FAULTS] = image->identity;
}

static bool adds_something(const struct debug_hunt *hunt, const struct elf_image *image) {
    if (debug_section_find(image, "info"))
        return true;
    return !hunt->needs_dwarf &&
           (debug_section_find(image, "frame") ||
            (elf_has_full_symbols(image) && !elf_has_full_symbols(hunt->module)));
}

static bool accept(struct file_hunt *base, const struct elf_image *image, const char *path) {
    struct debug_hunt *hunt = (struct debug_hunt *)base;
    if (image->identity.inode == hunt->module->identity.inode &&
        image->identity.device == hunt->module->identity.device)
        return false;
    if (was_refused(hunt->history, image))
        return false;
    const char *fault = NULL;
    if (hunt->module->build_id.size > 0 && !bytes_equal(image->build_id, hunt->module->build_id))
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
    return !fault && adds_something(hunt, image);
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
    return bytes_equal(image->build_id, ((struct debug_hunt *)base)->module->build_id) &&
           accept(base, image, path);
}

static bool has_same_code(const struct elf_image *a, const struct elf_image *b) {
    const struct elf_section *code = elf_image_section(b, ".text");
    return code && code->bytes.size > 0 &&
           bytes_equal(code->bytes,
                       bytes_slice(elf_image_view(a, code->elf_address), 0, code->bytes.size));
}

/* The user vouches for this file, so with no build-id to go by, the same code is enough. */
static bool accept_executable(struct file_hunt *base, const struct elf_image *image,
                              const char *path) {
    struct debug_hunt *hunt = (struct debug_hunt *)base;
    const struct elf_image *module = hunt->module;
    if (module->build_id.size > 0 ? bytes_equal(image->build_id, module->build_id)
                                  : has_same_code(module, image))
        return accept(base, image, path);
    if (module->type == ET_EXEC || (elf_image_dynamic(module, DT_FLAGS_1) & DF_1_PIE))
        faults_add(&hunt->history->faults, "%s was not used: it is another build", path);
    return false;
}

/* These places are guesses, so a file there that does not match is no fault. */
static void try_unstripped_copy(struct debug_hunt *hunt, const char *path) {
    const struct file_search *search = hunt->hunt.search;
    g_autofree char *name = g_path_get_basename(path);
    g_autofree char *debug_name = g_strconcat(name, ".debug", NULL);
    hunt_try_debug_directories(&hunt->hunt, debug_name);
    hunt_try_debug_directories(&hunt->hunt, name);
    if (search->sysroot != FILE_OUR_ROOT)
        hunt_try_roots(&hunt->hunt, "%s", path);
}

struct found_file debug_file_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search, struct debug_history *history,
                                  bool needs_dwarf) {
    struct debug_hunt hunt = {.hunt = {.search = search, .accept = accept},
                              .module = image,
                              .history = history,
                              .needs_dwarf = needs_dwarf};
    hunt_try_build_id(&hunt.hunt, image->build_id);
    try_debug_link(&hunt, path);
    hunt.hunt.accept = accept_executable;
    if (search->executable)
        hunt_try(&hunt.hunt, "%s", search->executable);
    hunt.hunt.accept = accept_copy;
    if (image->build_id.size > 0)
        try_unstripped_copy(&hunt, path);
    hunt.hunt.accept = accept;
    if (search->fetcher) {
        g_free(history->download_fault);
        history->download_fault = hunt_try_download(&hunt.hunt, image->build_id, path);
    }
    return hunt.hunt.found;
}
