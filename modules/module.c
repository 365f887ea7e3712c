#include "modules/module.h"

#include "modules/memo.h"
#include "modules/unwind_tables.h"
#include "support/scoped.h"

#include <stdatomic.h>

enum {
    /* A mapping costs no heap, but it is charged so that the cache cannot hold files without end.
     */
    BASE_SIZE = 64 << 10,
};

struct row_store {
    struct unwind_tables tables;
    struct address_table rows;
    struct arena arena;
    struct memo notes;
    uint64_t offered_versions[2]; /* Of the two namers, when each last offered its debug file. */
    bool has_missed;
};

struct module {
    struct elf_image *image;
    plt_decoder *decode_plt;

    pthread_mutex_t names_lock; /* Taken before `rows_lock` where both are needed. */
    struct namer *namer;
    /* Walks have a namer of their own, for symbols and for finding tables. It opens no DWARF and
     * waits for no download. */
    pthread_mutex_t outline_lock; /* Likewise. */
    struct namer *outline;

    pthread_mutex_t rows_lock;
    struct row_store *store;

    /* The cache reads these without waiting for any lock. */
    _Atomic size_t names_size;
    _Atomic size_t outline_size;
    _Atomic size_t rows_size;
    _Atomic uint64_t row_hits;
    _Atomic uint64_t row_misses;
    _Atomic uint64_t name_hits;
    _Atomic uint64_t name_misses;
};

/* Stored for an address that has no row. */
static struct cfi_row no_row;

struct module *module_create(struct elf_image *image, plt_decoder *decode_plt) {
    struct module *module = g_new0(struct module, 1);
    module->image = image;
    module->decode_plt = decode_plt;
    pthread_mutex_init(&module->names_lock, NULL);
    pthread_mutex_init(&module->outline_lock, NULL);
    pthread_mutex_init(&module->rows_lock, NULL);
    return module;
}

bool module_trim(struct module *module) {
    if (!module->namer || !namer_trim(module->namer))
        return false;
    module->names_size = namer_size(module->namer);
    return true;
}

void module_shed(struct module *module) {
    g_clear_pointer(&module->namer, namer_destroy);
    g_clear_pointer(&module->outline, namer_destroy);
    if (module->store) {
        unwind_tables_deinit(&module->store->tables);
        address_table_deinit(&module->store->rows);
        arena_deinit(&module->store->arena);
        memo_deinit(&module->store->notes);
        g_clear_pointer(&module->store, g_free);
    }
    module->names_size = module->outline_size = module->rows_size = 0;
}

void module_destroy(struct module *module) {
    module_shed(module);
    elf_image_destroy(module->image);
    pthread_mutex_destroy(&module->names_lock);
    pthread_mutex_destroy(&module->outline_lock);
    pthread_mutex_destroy(&module->rows_lock);
    g_free(module);
}

const struct elf_image *module_image(const struct module *module) {
    return module->image;
}

size_t module_size(const struct module *module) {
    return BASE_SIZE + elf_image_heap_size(module->image) + module->names_size +
           module->outline_size + module->rows_size;
}

void module_take_counters(struct module *module, struct module_counters *total) {
    total->row_hits += atomic_exchange(&module->row_hits, 0);
    total->row_misses += atomic_exchange(&module->row_misses, 0);
    total->name_hits += atomic_exchange(&module->name_hits, 0);
    total->name_misses += atomic_exchange(&module->name_misses, 0);
}

static struct row_store *store_of(struct module *module) {
    if (!module->store) {
        module->store = g_new0(struct row_store, 1);
        unwind_tables_init(&module->store->tables, module->image);
    }
    return module->store;
}

static struct namer *namer_in(const struct module *module, struct namer **namer) {
    if (!*namer)
        *namer = namer_create(module->image, module->decode_plt);
    return *namer;
}

static void measure_rows(struct module *module) {
    const struct row_store *store = module->store;
    module->rows_size = unwind_tables_size(&store->tables) + address_table_size(&store->rows) +
                        store->arena.size + memo_size(&store->notes);
}

const struct cfi_row *module_table_row(struct module *module, uint64_t elf_address) {
    SCOPED_LOCK(&module->rows_lock);
    struct row_store *store = store_of(module);
    struct cfi_row *row = address_table_get(&store->rows, elf_address);
    if (row) {
        module->row_hits++;
    } else {
        module->row_misses++;
        struct cfi_row found;
        row = unwind_tables_find(&store->tables, elf_address, &found)
                  ? arena_copy(&store->arena, &found, cfi_row_size(&found))
                  : &no_row;
        address_table_put(&store->rows, elf_address, row);
        measure_rows(module);
    }
    return row == &no_row ? NULL : row;
}

const void *module_recall(struct module *module, unsigned kind, uint64_t key) {
    SCOPED_LOCK(&module->rows_lock);
    const void *note = memo_recall(&store_of(module)->notes, kind, key);
    module->row_hits += note != NULL;
    return note;
}

const void *module_remember(struct module *module, unsigned kind, uint64_t key, const void *note,
                            size_t size) {
    SCOPED_LOCK(&module->rows_lock);
    note = memo_remember(&store_of(module)->notes, kind, key, note, size);
    measure_rows(module);
    return note;
}

char *module_symbol(struct module *module, uint64_t elf_address, uint64_t *start) {
    SCOPED_LOCK(&module->outline_lock);
    struct function_symbol symbol;
    bool found = namer_find_symbol(namer_in(module, &module->outline), elf_address, &symbol);
    module->outline_size = namer_size(module->outline);
    *start = found ? symbol.start : 0;
    return found ? g_strdup(symbol.name) : NULL;
}

/* Takes the .debug_frame of a namer's debug file, once the module's own tables have been found
 * wanting. True if that brought new rows. */
static bool offer_tables(struct module *module, const struct namer *namer, uint64_t version,
                         bool is_outline) {
    SCOPED_LOCK(&module->rows_lock);
    struct row_store *store = store_of(module);
    store->has_missed |= is_outline;
    if (!store->has_missed || !namer_debug_image(namer) ||
        store->offered_versions[is_outline] == version)
        return false;
    store->offered_versions[is_outline] = version;
    if (!unwind_tables_adopt(&store->tables, namer_debug_image(namer)))
        return false;
    address_table_deinit(&store->rows);
    measure_rows(module);
    return true;
}

bool module_find_more_tables(struct module *module, struct module_place place) {
    SCOPED_LOCK(&module->outline_lock);
    uint64_t version = namer_refresh(namer_in(module, &module->outline), place, SYMBOLS_NAMES);
    return offer_tables(module, module->outline, version, true);
}

uint64_t module_refresh_names(struct module *module, struct module_place place,
                              enum symbol_level level) {
    SCOPED_LOCK(&module->names_lock);
    uint64_t version = namer_refresh(namer_in(module, &module->namer), place, level);
    module->names_size = namer_size(module->namer);
    offer_tables(module, module->namer, version, false); /* Only this one has downloaded files. */
    return version;
}

/* Where the tables say that the function around an address starts, or 0. */
static uint64_t function_start(struct module *module, uint64_t elf_address) {
    SCOPED_LOCK(&module->rows_lock);
    struct cfi_row row;
    bool found = unwind_tables_find(&store_of(module)->tables, elf_address, &row);
    measure_rows(module);
    return found ? row.function_start : 0;
}

struct source_frames module_names(struct module *module, struct module_place place,
                                  uint64_t elf_address, enum symbol_level level) {
    SCOPED_LOCK(&module->names_lock);
    struct source_frames names = namer_recall(namer_in(module, &module->namer), elf_address, level);
    if (names.count > 0) {
        module->name_hits++;
        return names;
    }
    module->name_misses++;
    bool needs_start = namer_needs_function_start(module->namer, elf_address);
    names = namer_find(module->namer, place, elf_address, level,
                       needs_start ? function_start(module, elf_address) : 0);
    module->names_size = namer_size(module->namer);
    return names;
}

void module_report_init(struct module_report *report, struct module *module,
                        struct module_place place) {
    module_find_more_tables(module, place);
    module_refresh_names(module, place, SYMBOLS_FULL);
    SCOPED_LOCK(&module->names_lock);
    namer_report(module->namer, place, &report->names);
    module->names_size = namer_size(module->namer);
    SCOPED_LOCK(&module->rows_lock);
    struct unwind_tables *tables = &store_of(module)->tables;
    report->has_eh_frame = tables->eh_frame != NULL;
    report->has_ehabi = tables->ehabi.index.size > 0;
    report->has_debug_frame = unwind_tables_have_debug_frame(tables);
    faults_add_all(&report->names.faults, &tables->faults);
    measure_rows(module);
}

void module_report_deinit(struct module_report *report) {
    g_free(report->names.debug_file);
    faults_deinit(&report->names.faults);
}
