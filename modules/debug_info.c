#include "modules/debug_info.h"

#include "modules/die_names.h"
#include "modules/function_index.h"
#include "modules/line_table.h"
#include "modules/split_dwarf.h"
#include "modules/unit_index.h"

#include <dwarf.h>

enum {
    /* libdw's own memory cannot be asked for. It holds abbreviations for each unit that is used,
     * and a record for each unit up to the last one used. */
    LIBDW_BYTES_PER_UNIT = 16 << 10,
    LIBDW_BYTES_PER_RANGE = 256,
};

struct unit {
    Dwarf_Die die;
    int language;
    struct line_table lines;
    struct function_index functions;
    struct split_unit split;
    bool lacks_split_unit;
};

struct debug_info {
    const struct elf_image *image;
    char *debug_path;
    char *module_path;
    struct faults *faults;
    struct dwarf_file file;
    struct found_file supplement;
    struct dwarf_file supplement_file;
    struct split_package package;
    struct unit_index unit_index;
    GHashTable *units;      /* By Dwarf_CU. */
    GPtrArray *split_units; /* Those of `units` that are skeletons. */
    struct die_names names;
    size_t units_size;
    bool is_damaged;
};

static void unit_destroy(void *pointer) {
    struct unit *unit = pointer;
    function_index_deinit(&unit->functions);
    line_table_deinit(&unit->lines);
    split_unit_deinit(&unit->split);
    g_free(unit);
}

static void note_damage(struct debug_info *info, const char *path, const char *what) {
    info->is_damaged = true;
    faults_add(info->faults, "%s: %s", path, what);
}

static void open_file(struct debug_info *info, struct dwarf_file *file,
                      const struct elf_image *image, const char *path) {
    struct error error;
    if (!dwarf_file_load(file, image, "", &error))
        note_damage(info, path, error.message);
    if (!dwarf_file_open(file, &error))
        note_damage(info, path, error.message);
}

static void open_supplement(struct debug_info *info, const struct file_search *search) {
    info->supplement = debug_supplement_find(info->image, info->debug_path, search);
    if (!info->supplement.image) {
        faults_add(info->faults, "the dwz supplement %s was not found, or does not match",
                   debug_supplement_name(info->image));
        return;
    }
    open_file(info, &info->supplement_file, info->supplement.image, info->supplement.path);
    if (info->supplement_file.dwarf)
        dwarf_setalt(info->file.dwarf, info->supplement_file.dwarf);
}

struct debug_info *debug_info_create(const struct elf_image *image, const char *debug_path,
                                     const char *module_path, const struct file_search *search,
                                     struct faults *faults) {
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->image = image;
    info->debug_path = g_strdup(debug_path);
    info->module_path = g_strdup(module_path);
    info->faults = faults;
    info->units = g_hash_table_new_full(NULL, NULL, NULL, unit_destroy);
    info->split_units = g_ptr_array_new();
    open_file(info, &info->file, image, debug_path);
    Dwarf_CU *first;
    if (info->file.dwarf &&
        dwarf_get_units(info->file.dwarf, NULL, &first, NULL, NULL, NULL, NULL) < 0)
        note_damage(info, debug_path, ".debug_info is damaged");
    if (info->file.dwarf && debug_supplement_name(image))
        open_supplement(info, search);
    return info;
}

void debug_info_destroy(struct debug_info *info) {
    die_names_deinit(&info->names);
    g_ptr_array_unref(info->split_units);
    g_hash_table_unref(info->units);
    unit_index_deinit(&info->unit_index);
    split_package_deinit(&info->package);
    dwarf_file_deinit(&info->file);
    dwarf_file_deinit(&info->supplement_file);
    found_file_deinit(&info->supplement);
    g_free(info->debug_path);
    g_free(info->module_path);
    g_free(info);
}

static bool find_split_unit(struct debug_info *info, struct unit *unit,
                            const struct file_search *search) {
    struct skeleton skeleton = {&unit->die, &info->file, info->module_path, info->debug_path};
    return split_unit_init(&unit->split, &skeleton, &info->package, search);
}

static void index_functions(struct debug_info *info, struct unit *unit,
                            const struct file_search *search) {
    Dwarf_Die *root = &unit->die;
    Dwarf_Addr range_base = 0;
    const char *split_name = split_unit_name(root);
    if (split_name) {
        g_ptr_array_add(info->split_units, unit);
        unit->lacks_split_unit = !find_split_unit(info, unit, search);
        if (unit->lacks_split_unit) {
            faults_add(info->faults, "the split unit %s was not found, or does not match",
                       split_name);
        } else {
            Dwarf_Attribute low_pc;
            dwarf_formaddr(dwarf_attr(root, DW_AT_low_pc, &low_pc), &range_base);
            root = &unit->split.die;
        }
    }
    unit->language = (int)die_number(root, DW_AT_language);
    function_index_init(&unit->functions, root, info->image, range_base);
}

static struct unit *unit_create(struct debug_info *info, Dwarf_Die *die,
                                const struct file_search *search) {
    struct unit *unit = g_new0(struct unit, 1);
    unit->die = *die;
    bool has_lines = dwarf_hasattr(die, DW_AT_stmt_list);
    struct line_source source = {&info->file, &info->supplement_file, info->image,
                                 has_lines ? die_number(die, DW_AT_stmt_list) : UINT64_MAX,
                                 die_string(die, DW_AT_comp_dir)};
    if (!line_table_init(&unit->lines, &source) && has_lines)
        note_damage(info, info->debug_path, ".debug_line is damaged");
    index_functions(info, unit, search);
    info->units_size += LIBDW_BYTES_PER_UNIT + line_table_size(&unit->lines) +
                        unit->functions.size + dwarf_file_size(&unit->split.file);
    return unit;
}

static void find_in_unit(struct debug_info *info, struct unit *unit, uint64_t elf_address,
                         struct debug_answer *answer) {
    Dwarf_Die chain[MAX_INLINE_DEPTH];
    size_t earlier_size = unit->functions.size;
    size_t count = function_index_find(&unit->functions, elf_address, chain);
    info->units_size += unit->functions.size - earlier_size;

    answer->frames[0] = (struct source_frame){0};
    line_table_find(&unit->lines, elf_address, &answer->frames[0]);
    for (size_t i = 0; i < count; i++) {
        answer->frames[i].function = die_names_get(&info->names, &chain[i], unit->language);
        if (i + 1 == count)
            break;
        /* A caller's place in the source is recorded on the call that was inlined there. */
        struct source_frame *caller = &answer->frames[i + 1];
        *caller = (struct source_frame){.line = die_number(&chain[i], DW_AT_call_line),
                                        .column = die_number(&chain[i], DW_AT_call_column)};
        if (dwarf_hasattr(&chain[i], DW_AT_call_file))
            caller->file = line_table_path(&unit->lines, die_number(&chain[i], DW_AT_call_file));
    }
    answer->count = MAX(count, 1);
    answer->linker_name = count ? die_linker_name(&chain[count - 1]) : NULL;
    answer->is_ada = language_is_ada(unit->language);
}

void debug_info_find(struct debug_info *info, uint64_t elf_address,
                     const struct file_search *search, struct debug_answer *answer) {
    answer->count = 0;
    Dwarf_Die die;
    struct unit *unit = NULL;
    if (info->file.dwarf &&
        unit_index_find(&info->unit_index, &info->file, info->image, elf_address, &die)) {
        unit = g_hash_table_lookup(info->units, die.cu);
        if (!unit) {
            unit = unit_create(info, &die, search);
            g_hash_table_insert(info->units, die.cu, unit);
        }
        find_in_unit(info, unit, elf_address, answer);
    }
    if (info->unit_index.is_damaged || (unit && unit->functions.is_damaged))
        note_damage(info, info->debug_path, ".debug_info is damaged");
}

static bool was_overwritten(const struct found_file *file) {
    return file->image && !elf_image_is_intact(file->image);
}

bool debug_info_is_outdated(struct debug_info *info, const struct file_search *search) {
    if (was_overwritten(&info->supplement) || was_overwritten(&info->package.found))
        return true;
    for (size_t i = 0; i < info->split_units->len; i++) {
        struct unit *unit = info->split_units->pdata[i];
        if (unit->lacks_split_unit ? find_split_unit(info, unit, search)
                                   : was_overwritten(&unit->split.found))
            return true;
    }
    if (!info->file.dwarf || info->supplement.image || !debug_supplement_name(info->image))
        return false;
    info->supplement = debug_supplement_find(info->image, info->debug_path, search);
    return info->supplement.image != NULL;
}

bool debug_info_is_damaged(const struct debug_info *info) {
    return info->is_damaged;
}

size_t debug_info_size(const struct debug_info *info) {
    return dwarf_file_size(&info->file) + dwarf_file_size(&info->supplement_file) +
           dwarf_file_size(&info->package.sections) + info->units_size +
           info->unit_index.ranges.count * LIBDW_BYTES_PER_RANGE + die_names_size(&info->names);
}
