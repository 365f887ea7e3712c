/* One .eh_frame or .debug_frame section: finds the FDE for an address and gives its row. It keeps
 * the CIEs that it has parsed. Not thread-safe; the section's bytes must outlive it. */
#pragma once

#include "cfi/entry.h"

struct cfi_table;

/* A parsed .eh_frame_hdr. */
struct cfi_header {
    uint64_t eh_frame_address;
    uint64_t entry_count; /* 0 if there is no table that can be searched in place. */
    uint8_t encoding;
    struct cursor entries;
    struct cfi_bases bases;
};

bool cfi_parse_header(struct bytes bytes, uint64_t elf_address, struct data_format format,
                      struct cfi_header *header);

/* With no `header`, or one with no entries, the first search builds an index. */
struct cfi_table *cfi_table_create(const struct cfi_section *section,
                                   const struct cfi_header *header);
void cfi_table_destroy(struct cfi_table *table);

/* False if no well-formed FDE covers the address. */
bool cfi_table_find(struct cfi_table *table, uint64_t elf_address, struct cfi_row *row);

/* The heap bytes that the table holds. */
size_t cfi_table_size(const struct cfi_table *table);
