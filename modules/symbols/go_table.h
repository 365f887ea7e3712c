/* The table by which the Go runtime names its own frames, which stripping leaves in place. For Go
 * 1.18 and later. The image must outlive it. */
#pragma once

#include "modules/elf/elf_image.h"
#include "modules/symbols/source_frame.h"
#include "modules/symbols/symbols.h"

struct go_table {
    const struct elf_image *image;
    bool is_before_1_20;
    uint8_t instruction_size;
    uint64_t function_count; /* 0 if the image has no table. */
    uint64_t text_address;
    uint64_t data_address; /* What the offsets of inlining trees count from. */
    struct bytes names;
    struct bytes unit_files;
    struct bytes files;
    struct bytes values;
    struct bytes functions;
};

void go_table_init(struct go_table *table, const struct elf_image *image);

/* The strings that these two give point into the image. */
bool go_table_find_symbol(const struct go_table *table, uint64_t elf_address,
                          struct function_symbol *symbol);

/* Inlined calls first. Returns how many frames there are, which may be 0. */
size_t go_table_find_frames(const struct go_table *table, uint64_t elf_address,
                            struct source_frame frames[MAX_INLINE_DEPTH]);
