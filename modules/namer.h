/* Names one module's addresses from the best of its symbols and debug files, and keeps the answers.
 * Not thread-safe; the image must outlive it. */
#pragma once

#include "modules/elf/plt.h"
#include "modules/files/debug_file.h"
#include "modules/symbols/source_frame.h"
#include "modules/symbols/symbols.h"

struct namer;

/* One target's view of a module. */
struct module_place {
    const char *path;
    struct file_search search;
};

/* What was found for a module. */
struct name_report {
    bool has_full_symbols;
    bool has_dynamic_symbols;
    bool has_mini_debug_info;
    bool has_go_table;
    bool has_dwarf;
    char *debug_file; /* NULL if it has no separate one. The caller frees it. */
    struct faults faults;
};

struct namer *namer_create(const struct elf_image *image, plt_decoder *decode_plt);
void namer_destroy(struct namer *namer);

/* Looks for whatever `level` needs and the namer lacks. Returns the version of its answers, which
 * changes whenever they might and is never shared with another namer. */
uint64_t namer_refresh(struct namer *namer, struct module_place place, enum symbol_level level);

/* The separate debug file, or NULL. Valid until the next refresh. */
const struct elf_image *namer_debug_image(const struct namer *namer);

/* Results last as long as the namer. `namer_recall` gives no frames for an address that
 * `namer_find` has not seen. `function_start` is from the unwind tables, or 0. */
struct source_frames namer_recall(const struct namer *namer, uint64_t elf_address,
                                  enum symbol_level level);
struct source_frames namer_find(struct namer *namer, struct module_place place,
                                uint64_t elf_address, enum symbol_level level,
                                uint64_t function_start);

/* False where `namer_find` has no use for `function_start`, which is nearly everywhere. */
bool namer_needs_function_start(struct namer *namer, uint64_t elf_address);

/* The symbol that holds an address. Its name is valid until the next refresh. */
bool namer_find_symbol(struct namer *namer, uint64_t elf_address, struct function_symbol *symbol);

void namer_report(struct namer *namer, struct module_place place, struct name_report *report);
size_t namer_size(const struct namer *namer);

/* Closes the DWARF until a new address needs it, and keeps the answers. False if it did not. */
bool namer_trim(struct namer *namer);

/* A version that no namer has. */
uint64_t names_version_create(void);
