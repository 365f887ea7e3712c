/* One module's CFI sections, each opened on first use. Not thread-safe; the image must outlive it.
 */
#pragma once

#include "cfi/ehabi.h"
#include "cfi/table.h"
#include "modules/elf/debug_section.h"
#include "modules/files/faults.h"

struct unwind_tables {
    const struct elf_image *image;
    struct reader image_reader;
    struct cfi_table *eh_frame;
    struct cfi_table *debug_frame;
    struct ehabi_table ehabi;
    bool opened_debug_frame;
    struct section_contents debug_frame_contents;
    struct faults faults;
};

void unwind_tables_init(struct unwind_tables *tables, const struct elf_image *image);
void unwind_tables_deinit(struct unwind_tables *tables);

/* .eh_frame first, then .debug_frame, then EHABI. The row's expressions last as long as the tables.
 */
bool unwind_tables_find(struct unwind_tables *tables, uint64_t elf_address, struct cfi_row *row);

bool unwind_tables_have_debug_frame(struct unwind_tables *tables);

/* Copies a separate debug file's .debug_frame, if the module has none. True if it did. */
bool unwind_tables_adopt(struct unwind_tables *tables, const struct elf_image *debug_image);

size_t unwind_tables_size(const struct unwind_tables *tables);
