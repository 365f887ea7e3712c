#include "modules/namer.h"

#include "modules/dwarf/debug_info.h"
#include "modules/elf/debug_section.h"
#include "modules/elf/elf_symbol.h"
#include "modules/symbols/symbol_names.h"
#include "support/address_table.h"

#include <stdatomic.h>

struct namer {
    const struct elf_image *image;
    plt_decoder *decode_plt;
    struct debug_history history;
    struct found_file debug_file;
    uint64_t version;

    /* Made from the files above on first use, and dropped when those change. */
    struct symbol_names *symbols;
    struct debug_info *debug_info;
    bool was_trimmed; /* `faults` has all that opening the DWARF would add. */
    struct faults faults;
    struct address_table answers[SYMBOLS_FULL + 1];

    /* Answers and their strings. Never shrinks, since other threads may be reading them. */
    struct arena arena;
};

uint64_t names_version_create(void) {
    static _Atomic uint64_t last;
    return ++last;
}

struct namer *namer_create(const struct elf_image *image, plt_decoder *decode_plt) {
    struct namer *namer = g_new0(struct namer, 1);
    namer->image = image;
    namer->decode_plt = decode_plt;
    namer->version = names_version_create();
    return namer;
}

static void forget(struct namer *namer) {
    for (size_t i = 0; i < G_N_ELEMENTS(namer->answers); i++)
        address_table_deinit(&namer->answers[i]);
    g_clear_pointer(&namer->debug_info, debug_info_destroy);
    g_clear_pointer(&namer->symbols, symbol_names_destroy);
    faults_deinit(&namer->faults);
    namer->was_trimmed = false;
    namer->version = names_version_create();
}

void namer_destroy(struct namer *namer) {
    forget(namer);
    found_file_deinit(&namer->debug_file);
    debug_history_deinit(&namer->history);
    arena_deinit(&namer->arena);
    g_free(namer);
}

size_t namer_size(const struct namer *namer) {
    return namer->arena.size + address_table_size(&namer->answers[SYMBOLS_NAMES]) +
           address_table_size(&namer->answers[SYMBOLS_FULL]) + symbol_names_size(namer->symbols) +
           elf_image_heap_size(namer->debug_file.image) +
           (namer->debug_info ? debug_info_size(namer->debug_info) : 0);
}

/* DWARF that is incomplete stays open, as it knows what to watch for. */
bool namer_trim(struct namer *namer) {
    if (!namer->debug_info || !debug_info_is_complete(namer->debug_info))
        return false;
    g_clear_pointer(&namer->debug_info, debug_info_destroy);
    namer->was_trimmed = true;
    return true;
}

const struct elf_image *namer_debug_image(const struct namer *namer) {
    return namer->debug_file.image;
}

static bool has_dwarf(const struct elf_image *image) {
    return image && debug_section_find(image, "info");
}

static bool has_damaged_dwarf(const struct namer *namer) {
    return namer->debug_info && debug_info_is_damaged(namer->debug_info);
}

static bool wants_better_file(const struct namer *namer, enum symbol_level level) {
    const struct elf_image *debug_image = namer->debug_file.image;
    if (has_damaged_dwarf(namer))
        return true;
    if (level == SYMBOLS_NAMES && elf_has_full_symbols(debug_image))
        return false;
    bool has_own = has_dwarf(namer->image) && elf_has_full_symbols(namer->image);
    return !has_own && !has_dwarf(debug_image);
}

static void replace_debug_file(struct namer *namer, struct found_file file) {
    forget(namer);
    found_file_deinit(&namer->debug_file);
    namer->debug_file = file;
}

/* Any file will do at first, but only one with DWARF can improve on that. */
static bool find_better_file(struct namer *namer, struct module_place place,
                             enum symbol_level level) {
    const struct elf_image *current = namer->debug_file.image;
    if (current)
        debug_history_refuse(&namer->history, current);
    struct file_search search = place.search;
    if (level == SYMBOLS_NAMES && elf_has_full_symbols(namer->image))
        search.fetcher = NULL;
    struct found_file found = debug_file_find(namer->image, place.path, &search, &namer->history,
                                              current || has_damaged_dwarf(namer));
    if (found.image)
        replace_debug_file(namer, found);
    return found.image && !current;
}

uint64_t namer_refresh(struct namer *namer, struct module_place place, enum symbol_level level) {
    if (found_file_was_overwritten(&namer->debug_file, &place.search))
        replace_debug_file(namer, (struct found_file){0});
    while (wants_better_file(namer, level) && find_better_file(namer, place, level))
        continue;
    if (level == SYMBOLS_FULL && namer->debug_info &&
        debug_info_is_outdated(namer->debug_info, &place.search))
        forget(namer);
    return namer->version;
}

static struct symbol_names *symbols_of(struct namer *namer) {
    if (!namer->symbols)
        namer->symbols = symbol_names_create(namer->image, namer->debug_file.image,
                                             namer->decode_plt, &namer->arena, &namer->faults);
    return namer->symbols;
}

static struct debug_info *debug_info_of(struct namer *namer, struct module_place place) {
    bool is_separate = has_dwarf(namer->debug_file.image);
    if (!namer->debug_info && (is_separate || has_dwarf(namer->image))) {
        namer->debug_info =
            debug_info_create(is_separate ? namer->debug_file.image : namer->image,
                              is_separate ? namer->debug_file.path : place.path, place.path,
                              &place.search, &namer->arena, &namer->faults);
    }
    return namer->debug_info;
}

/* gcc splits a function and inlines one part into the other. Both parts get the one name. */
static void rename_function(struct debug_answer *answer, const char *name) {
    const char *old_name = answer->frames[answer->count - 1].function;
    for (size_t i = 0; i < answer->count; i++) {
        if (i + 1 == answer->count || (old_name && answer->frames[i].function == old_name))
            answer->frames[i].function = name;
    }
}

static void ask_dwarf(struct namer *namer, struct debug_query query, struct debug_answer *answer) {
    debug_info_find(namer->debug_info, query, answer);
    struct debug_info *mended = debug_info_create_mended(namer->debug_info, query.search);
    if (!mended)
        return;
    debug_info_destroy(namer->debug_info);
    namer->debug_info = mended;
    answer->count = 0;
    answer->linker_name = NULL;
    debug_info_find(mended, query, answer);
}

static void find_places(struct namer *namer, struct module_place place, uint64_t elf_address,
                        uint64_t function_start, struct debug_answer *answer) {
    bool is_in_function = symbols_cover(symbols_of(namer)->symbols, elf_address) || function_start;
    if (debug_info_of(namer, place))
        ask_dwarf(namer, (struct debug_query){elf_address, is_in_function, &place.search}, answer);
    if (answer->count > 0)
        return;
    answer->count = go_table_find_frames(&namer->symbols->go_table, elf_address, answer->frames);
    for (size_t i = 0; i < answer->count; i++) {
        answer->frames[i].function = arena_string(&namer->arena, answer->frames[i].function);
        answer->frames[i].file = arena_string(&namer->arena, answer->frames[i].file);
    }
}

bool namer_needs_function_start(struct namer *namer, uint64_t elf_address) {
    return !symbols_cover(symbols_of(namer)->symbols, elf_address);
}

struct source_frames namer_recall(const struct namer *namer, uint64_t elf_address,
                                  enum symbol_level level) {
    const struct source_frames *known = address_table_get(&namer->answers[level], elf_address);
    return known ? *known : (struct source_frames){0};
}

struct source_frames namer_find(struct namer *namer, struct module_place place,
                                uint64_t elf_address, enum symbol_level level,
                                uint64_t function_start) {
    struct debug_answer answer;
    answer.count = 0;
    answer.linker_name = NULL;
    answer.is_ada = false;
    if (level == SYMBOLS_FULL)
        find_places(namer, place, elf_address, function_start, &answer);
    struct name_hints hints = {{function_start, answer.linker_name}};
    if (answer.count > 0)
        hints.language = answer.is_ada ? LANGUAGE_ADA : LANGUAGE_OTHER;
    const char *name = symbol_names_find(symbols_of(namer), elf_address, hints);
    if (answer.count == 0)
        answer.frames[answer.count++] = (struct source_frame){0};
    if (name && *name)
        rename_function(&answer, name);
    struct source_frames result = {
        arena_copy(&namer->arena, answer.frames, answer.count * sizeof *answer.frames),
        answer.count};
    address_table_put(&namer->answers[level], elf_address,
                      arena_copy(&namer->arena, &result, sizeof result));
    return result;
}

bool namer_find_symbol(struct namer *namer, uint64_t elf_address, struct function_symbol *symbol) {
    return symbols_find(symbols_of(namer)->symbols, elf_address, (struct symbol_hints){0},
                        symbol) ||
           go_table_find_symbol(&namer->symbols->go_table, elf_address, symbol);
}

void namer_report(struct namer *namer, struct module_place place, struct name_report *report) {
    symbols_of(namer);
    *report = (struct name_report){
        .has_full_symbols =
            elf_has_full_symbols(namer->image) || elf_has_full_symbols(namer->debug_file.image),
        .has_dynamic_symbols = elf_dynamic_symbols(namer->image).count > 1,
        .has_mini_debug_info = namer->symbols->mini_image != NULL,
        .has_go_table = namer->symbols->go_table.function_count > 0,
        .has_dwarf = namer->was_trimmed || debug_info_of(namer, place) != NULL,
        .debug_file = g_strdup(namer->debug_file.path),
    };
    faults_add_all(&report->faults, &namer->faults);
    if (!namer->debug_file.image)
        debug_history_report(&namer->history, &report->faults);
}
