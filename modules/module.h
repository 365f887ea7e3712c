/* One ELF image and all that has been worked out about it, shared by every target that maps it.
 * Each part is built on first use.
 *
 * All functions are thread-safe. The caller must have the module pinned (see module_cache.h), and
 * results stay valid until it unpins. Rows and names have separate locks, so that one client's
 * large debug file never holds up another's walk. */
#pragma once

#include "cfi/row.h"
#include "modules/namer.h"

struct module;

struct module_counters {
    uint64_t row_hits;
    uint64_t row_misses;
    uint64_t name_hits;
    uint64_t name_misses;
};

struct module_report {
    bool has_eh_frame;
    bool has_debug_frame;
    bool has_ehabi;
    struct name_report names;
};

const struct elf_image *module_image(const struct module *module);

/* The row that the module's tables give, or NULL. */
const struct cfi_row *module_table_row(struct module *module, uint64_t elf_address);

/* The unwinder's own notes on the module's code, as in memo.h. */
const void *module_recall(struct module *module, unsigned kind, uint64_t key);
const void *module_remember(struct module *module, unsigned kind, uint64_t key, const void *note,
                            size_t size);

/* The start of the symbol that holds an address, and its name, which the caller frees. */
char *module_symbol(struct module *module, uint64_t elf_address, uint64_t *start);

/* Looks for a debug file with a .debug_frame. True if that brought new rows. */
bool module_find_more_tables(struct module *module, struct module_place place);

/* As namer_refresh and namer_find. */
uint64_t module_refresh_names(struct module *module, struct module_place place,
                              enum symbol_level level);
struct source_frames module_names(struct module *module, struct module_place place,
                                  uint64_t elf_address, enum symbol_level level);

void module_report_init(struct module_report *report, struct module *module,
                        struct module_place place);
void module_report_deinit(struct module_report *report);

/* For the cache alone. It trims, sheds and destroys only an unpinned module. */
struct module *module_create(struct elf_image *image, plt_decoder *decode_plt);
void module_destroy(struct module *module);
bool module_trim(struct module *module); /* As namer_trim. */
void module_shed(struct module *module); /* Drops all but the image. */
size_t module_size(const struct module *module);
void module_take_counters(struct module *module, struct module_counters *total);
