#include "modules/dwarf/split_dwarf.h"

#include <dwarf.h>

struct split_hunt {
    struct file_hunt hunt;
    const struct skeleton *skeleton;
    uint64_t id;
    struct split_unit *unit;
    struct split_package *package;
};

static uint64_t unit_id(Dwarf_CU *unit) {
    uint64_t id = 0;
    dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

const char *split_unit_name(Dwarf_Die *unit) {
    const char *name = die_string(unit, DW_AT_dwo_name);
    return name ? name : die_string(unit, DW_AT_GNU_dwo_name);
}

static void borrow(struct section_contents *contents, struct bytes bytes) {
    section_contents_deinit(contents);
    contents->bytes = bytes;
}

/* libdw reads the unit as if it stood alone, so it is given the skeleton's share of the tables
 * that stay in the program. */
static bool open_unit(struct split_hunt *hunt) {
    struct dwarf_file *file = &hunt->unit->file;
    const struct section_contents *shared = hunt->skeleton->file->sections;
    Dwarf_Die *die = hunt->skeleton->die;
    borrow(&file->sections[DWARF_ADDR],
           bytes_from(shared[DWARF_ADDR].bytes,
                      die_number(die, DW_AT_addr_base) | die_number(die, DW_AT_GNU_addr_base)));
    borrow(&file->sections[DWARF_RANGES],
           bytes_from(shared[DWARF_RANGES].bytes, die_number(die, DW_AT_GNU_ranges_base)));
    struct error ignored;
    if (dwarf_file_open(file, &ignored)) {
        for (Dwarf_CU *unit = NULL;
             dwarf_get_units(file->dwarf, unit, &unit, NULL, NULL, &hunt->unit->die, NULL) == 0;) {
            if (unit_id(unit) == hunt->id)
                return true;
        }
    }
    dwarf_file_deinit(file);
    return false;
}

/* The unit's row in a package index, from 1, or 0. `index` is at the hash table. */
static uint64_t find_row(struct cursor index, uint64_t slot_count, uint64_t id) {
    uint64_t start = index.position;
    uint64_t mask = slot_count - 1;
    for (uint64_t probe = 0; probe < slot_count && !index.failed; probe++) {
        uint64_t slot = (id + probe * (id >> 32 | 1)) & mask;
        cursor_seek(&index, start + slot * 8);
        uint64_t slot_id = cursor_unsigned(&index, 8);
        cursor_seek(&index, start + slot_count * 8 + slot * 4);
        uint64_t row = cursor_unsigned(&index, 4);
        if (slot_id == id || row == 0)
            return row;
    }
    return 0;
}

static enum dwarf_section section_of_column(uint64_t column, bool is_dwarf_5) {
    switch (column) {
    case DW_SECT_INFO:
        return DWARF_INFO;
    case DW_SECT_ABBREV:
        return DWARF_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return DWARF_STR_OFFSETS;
    case DW_SECT_RNGLISTS:
        return is_dwarf_5 ? DWARF_RNGLISTS : DWARF_SECTION_COUNT;
    default:
        return DWARF_SECTION_COUNT;
    }
}

static bool open_from_package(struct split_hunt *hunt) {
    const struct dwarf_file *all = &hunt->package->sections;
    struct cursor columns = cursor_at(hunt->package->index.bytes, 0, all->format);
    bool is_dwarf_5 = cursor_unsigned(&columns, 2) == 5;
    cursor_seek(&columns, 4);
    uint64_t column_count = cursor_unsigned(&columns, 4);
    uint64_t row_count = cursor_unsigned(&columns, 4);
    uint64_t slot_count = cursor_unsigned(&columns, 4);
    uint64_t row = find_row(columns, slot_count, hunt->id);
    if (row == 0)
        return false;
    cursor_bytes(&columns, slot_count * 12);
    struct cursor offsets = columns;
    struct cursor sizes = columns;
    cursor_bytes(&offsets, row * column_count * 4);
    cursor_bytes(&sizes, (row_count + row) * column_count * 4);

    struct dwarf_file *file = &hunt->unit->file;
    file->format = all->format;
    file->sections[DWARF_STR].bytes = all->sections[DWARF_STR].bytes;
    for (uint64_t i = 0; i < column_count && !sizes.failed; i++) {
        enum dwarf_section section = section_of_column(cursor_unsigned(&columns, 4), is_dwarf_5);
        uint64_t offset = cursor_unsigned(&offsets, 4);
        uint64_t size = cursor_unsigned(&sizes, 4);
        if (section != DWARF_SECTION_COUNT)
            file->sections[section].bytes = bytes_slice(all->sections[section].bytes, offset, size);
    }
    return open_unit(hunt);
}

static bool accept_package(struct file_hunt *base, const struct elf_image *image,
                           const char *path) {
    (void)path;
    struct split_hunt *hunt = (struct split_hunt *)base;
    struct error ignored;
    if (section_contents_init(&hunt->package->index, image, "cu_index", &ignored) &&
        dwarf_file_load(&hunt->package->sections, image, ".dwo", &ignored) &&
        open_from_package(hunt))
        return true;
    split_package_deinit(hunt->package);
    return false;
}

static bool accept_object(struct file_hunt *base, const struct elf_image *image, const char *path) {
    (void)path;
    struct split_hunt *hunt = (struct split_hunt *)base;
    struct error ignored;
    dwarf_file_load(&hunt->unit->file, image, ".dwo", &ignored);
    /* A rebuild overwrites .dwo files while the old program runs on. */
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        section_contents_detach(&hunt->unit->file.sections[i]);
    return open_unit(hunt);
}

static bool find_package(struct split_hunt *hunt) {
    g_autofree char *path = g_strconcat(hunt->skeleton->module_path, ".dwp", NULL);
    g_autofree char *name = g_path_get_basename(path);
    hunt->hunt.accept = accept_package;
    hunt_try_roots(&hunt->hunt, "%s", path);
    hunt_try_roots(&hunt->hunt, "%s.dwp", hunt->skeleton->debug_path);
    hunt_try_roots(&hunt->hunt, DEBUG_ROOT "%s", path);
    hunt_try_debug_directories(&hunt->hunt, name);
    hunt->package->found = hunt->hunt.found;
    return hunt->hunt.found.image != NULL;
}

static bool find_object(struct split_hunt *hunt) {
    const char *name = split_unit_name(hunt->skeleton->die);
    const char *built_in = die_string(hunt->skeleton->die, DW_AT_comp_dir);
    g_autofree char *beside = g_path_get_dirname(hunt->skeleton->module_path);
    g_autofree char *base_name = g_path_get_basename(name);
    hunt->hunt.accept = accept_object;
    hunt_try_roots(&hunt->hunt, "%s/%s", name[0] == '/' || !built_in ? "" : built_in, name);
    hunt_try_roots(&hunt->hunt, "%s/%s", beside, name);
    hunt_try_roots(&hunt->hunt, "%s/%s", beside, base_name);
    hunt_try_debug_directories(&hunt->hunt, name);
    hunt_try_debug_directories(&hunt->hunt, base_name);
    elf_image_destroy(hunt->hunt.found.image);
    hunt->unit->path = hunt->hunt.found.path;
    return hunt->unit->path != NULL;
}

bool split_unit_init(struct split_unit *unit, const struct skeleton *skeleton,
                     struct split_package *package, const struct file_search *search) {
    *unit = (struct split_unit){0};
    struct split_hunt hunt = {
        {.search = search}, skeleton, unit_id(skeleton->die->cu), unit, package};
    return (package->found.image ? open_from_package(&hunt) : find_package(&hunt)) ||
           find_object(&hunt);
}

void split_unit_deinit(struct split_unit *unit) {
    dwarf_file_deinit(&unit->file);
    g_free(unit->path);
}

void split_package_deinit(struct split_package *package) {
    section_contents_deinit(&package->index);
    dwarf_file_deinit(&package->sections);
    found_file_deinit(&package->found);
}
