#include "modules/dwarf/debug_info.h"

#include "modules/dwarf/die_names.h"
#include "modules/dwarf/function_index.h"
#include "modules/dwarf/line_table.h"
#include "modules/dwarf/split_dwarf.h"
#include "modules/dwarf/supplement.h"
#include "modules/dwarf/unit_index.h"
#include "modules/dwarf/unit_lengths.h"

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
    struct address_table units; /* By the offset of the header. */
    GPtrArray *lone_skeletons;  /* Those of `units` whose split unit is missing. */
    struct die_layouts layouts;
    struct die_names names;
    size_t units_size;
    bool is_damaged;
    bool has_checked_lengths;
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

static bool lacks_supplement(const struct debug_info *info) {
    return !info->supplement.image && supplement_name(info->image);
}

static void open_file(struct debug_info *info, struct dwarf_file *file,
                      const struct elf_image *image, const char *path) {
    struct error error;
    if (!dwarf_file_load(file, image, "", &error))
        note_damage(info, path, error.message);
    if (!dwarf_file_open(file, &error))
        note_damage(info, path, error.message);
}

static void link_supplement(struct debug_info *info) {
    if (info->supplement_file.dwarf)
        dwarf_setalt(info->file.dwarf, info->supplement_file.dwarf);
}

static void open_supplement(struct debug_info *info, const struct file_search *search) {
    info->supplement = supplement_find(info->image, info->debug_path, search);
    if (!info->supplement.image) {
        faults_add(info->faults, "the dwz supplement %s was not found, or does not match",
                   supplement_name(info->image));
        return;
    }
    open_file(info, &info->supplement_file, info->supplement.image, info->supplement.path);
    link_supplement(info);
}

struct debug_info *debug_info_create(const struct elf_image *image, const char *debug_path,
                                     const char *module_path, const struct file_search *search,
                                     struct arena *strings, struct faults *faults) {
    struct debug_info *info = g_new0(struct debug_info, 1);
    info->image = image;
    info->debug_path = g_strdup(debug_path);
    info->module_path = g_strdup(module_path);
    info->faults = faults;
    info->names.strings = strings;
    info->names.layouts = &info->layouts;
    info->lone_skeletons = g_ptr_array_new();
    open_file(info, &info->file, image, debug_path);
    Dwarf_CU *first;
    if (info->file.dwarf &&
        dwarf_get_units(info->file.dwarf, NULL, &first, NULL, NULL, NULL, NULL) < 0)
        note_damage(info, debug_path, ".debug_info is damaged");
    if (info->file.dwarf && supplement_name(image))
        open_supplement(info, search);
    return info;
}

void debug_info_destroy(struct debug_info *info) {
    die_names_deinit(&info->names);
    die_layouts_deinit(&info->layouts);
    g_ptr_array_unref(info->lone_skeletons);
    for (size_t i = 0; i < info->units.capacity; i++)
        g_clear_pointer(&info->units.slots[i].value, unit_destroy);
    address_table_deinit(&info->units);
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
        if (!find_split_unit(info, unit, search)) {
            g_ptr_array_add(info->lone_skeletons, unit);
            faults_add(info->faults, "the split unit %s was not found, or does not match",
                       split_name);
        } else {
            Dwarf_Attribute low_pc;
            dwarf_formaddr(dwarf_attr(root, DW_AT_low_pc, &low_pc), &range_base);
            root = &unit->split.die;
        }
    }
    unit->language = (int)die_number(root, DW_AT_language);
    function_index_init(&unit->functions, root, &info->layouts, info->image, range_base);
}

static struct unit *unit_create(struct debug_info *info, Dwarf_Die *die,
                                const struct file_search *search) {
    struct unit *unit = g_new0(struct unit, 1);
    unit->die = *die;
    bool has_lines = dwarf_hasattr(die, DW_AT_stmt_list);
    struct line_source source = {&info->file,
                                 &info->supplement_file,
                                 info->image,
                                 has_lines ? die_number(die, DW_AT_stmt_list) : UINT64_MAX,
                                 die_string(die, DW_AT_comp_dir),
                                 info->names.strings};
    if (!line_table_init(&unit->lines, &source) && has_lines)
        note_damage(info, info->debug_path, ".debug_line is damaged");
    index_functions(info, unit, search);
    info->units_size += LIBDW_BYTES_PER_UNIT + line_table_size(&unit->lines) +
                        unit->functions.size + dwarf_file_size(&unit->split.file);
    return unit;
}

static struct unit *unit_at(struct debug_info *info, Dwarf_Off offset,
                            const struct file_search *search) {
    struct unit *unit = address_table_get(&info->units, offset);
    if (unit)
        return unit;
    Dwarf_Die root;
    if (!unit_root(&info->file, offset, &root)) {
        note_damage(info, info->debug_path, ".debug_info or .debug_abbrev is damaged");
        return NULL;
    }
    unit = unit_create(info, &root, search);
    address_table_put(&info->units, offset, unit);
    return unit;
}

static const char *unit_path(const struct debug_info *info, const struct unit *unit) {
    if (!unit->split.file.dwarf)
        return info->debug_path;
    return unit->split.path ? unit->split.path : info->package.found.path;
}

static void describe(struct debug_info *info, struct unit *unit, struct call *call) {
    Dwarf_Die *die = &call->die;
    call->is_described = true;
    call->site.function = die_names_get(&info->names, die, unit->language);
    if (!call_caller(call)) {
        call->linker_name = die_linker_name(die);
        return;
    }
    if (!call->site.function && !lacks_supplement(info))
        note_damage(info, unit_path(info, unit), ".debug_info or .debug_str is damaged");
    call->site.line = die_number(die, DW_AT_call_line);
    call->site.column = die_number(die, DW_AT_call_column);
    if (dwarf_hasattr(die, DW_AT_call_file))
        call->site.file = line_table_path(&unit->lines, die_number(die, DW_AT_call_file));
}

static void find_in_unit(struct debug_info *info, struct unit *unit, struct debug_query query,
                         struct debug_answer *answer) {
    size_t earlier_size = unit->functions.size;
    struct call *call =
        function_index_find(&unit->functions, query.elf_address, query.is_in_function);
    info->units_size += unit->functions.size - earlier_size;
    if (unit->functions.is_damaged)
        note_damage(info, unit_path(info, unit),
                    ".debug_info, .debug_ranges or .debug_rnglists is damaged");

    struct source_frame frame = {0};
    line_table_find(&unit->lines, query.elf_address, &frame);
    if (frame.line && !frame.file && !lacks_supplement(info))
        note_damage(info, info->debug_path, ".debug_line or .debug_line_str is damaged");
    bool is_cut = call && call->hides_calls;
    if (is_cut) /* The line may be one of a function that is not known. */
        frame = (struct source_frame){0};
    answer->frames[0] = frame;
    for (; call; call = call_caller(call)) {
        is_cut |= answer->count == MAX_INLINE_DEPTH;
        if (!call->is_described)
            describe(info, unit, call);
        frame.function = call->site.function;
        answer->count = MIN(answer->count + 1, MAX_INLINE_DEPTH);
        answer->frames[answer->count - 1] = frame;
        answer->linker_name = call->linker_name;
        frame = call->site; /* A caller's place is recorded on the call that was inlined there. */
    }
    if (is_cut)
        faults_add(info->faults,
                   "inlined calls were left out: an address has more than the limit of %d",
                   MAX_INLINE_DEPTH);
    answer->count = MAX(answer->count, 1);
    answer->is_ada = language_is_ada(unit->language);
}

void debug_info_find(struct debug_info *info, struct debug_query query,
                     struct debug_answer *answer) {
    if (!info->file.dwarf)
        return;
    struct unit_index *index = &info->unit_index;
    Dwarf_Off offset;
    struct unit *unit = NULL;
    if (unit_index_find(index, &info->file, info->image, query.elf_address, &offset))
        unit = unit_at(info, offset, query.search);
    if (unit)
        find_in_unit(info, unit, query, answer);
    if (index->damage)
        note_damage(info, info->debug_path, g_steal_pointer(&index->damage));
}

/* libdw never forgets where it took a unit to end, so it has to start afresh. */
struct debug_info *debug_info_create_mended(struct debug_info *info,
                                            const struct file_search *search) {
    bool is_suspect = info->is_damaged || info->unit_index.progress == UNITS_ALL_INDEXED;
    if (!is_suspect || info->has_checked_lengths)
        return NULL;
    info->has_checked_lengths = true;
    uint8_t *units = unit_lengths_mend(&info->file);
    if (!units)
        return NULL;
    struct debug_info *mended = debug_info_create(info->image, info->debug_path, info->module_path,
                                                  search, info->names.strings, info->faults);
    if (dwarf_file_replace_units(&mended->file, units, info->file.sections[DWARF_INFO].bytes.size))
        link_supplement(mended);
    mended->has_checked_lengths = true;
    note_damage(mended, info->debug_path, "the length of a unit in .debug_info is damaged");
    return mended;
}

bool debug_info_is_outdated(struct debug_info *info, const struct file_search *search) {
    if (found_file_was_overwritten(&info->supplement, search) ||
        found_file_was_overwritten(&info->package.found, search))
        return true;
    for (size_t i = 0; i < info->lone_skeletons->len; i++) {
        if (find_split_unit(info, info->lone_skeletons->pdata[i], search))
            return true;
    }
    if (!info->file.dwarf || !lacks_supplement(info))
        return false;
    info->supplement = supplement_find(info->image, info->debug_path, search);
    return info->supplement.image != NULL;
}

bool debug_info_is_damaged(const struct debug_info *info) {
    return info->is_damaged;
}

bool debug_info_is_complete(const struct debug_info *info) {
    return !info->is_damaged && info->lone_skeletons->len == 0 && !lacks_supplement(info);
}

size_t debug_info_size(const struct debug_info *info) {
    return dwarf_file_size(&info->file) + dwarf_file_size(&info->supplement_file) +
           dwarf_file_size(&info->package.sections) + info->units_size +
           info->unit_index.ranges.count * LIBDW_BYTES_PER_RANGE + die_names_size(&info->names) +
           die_layouts_size(&info->layouts);
}
