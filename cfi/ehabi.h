/* ARM's exception tables: .ARM.exidx, and the longer entries in .ARM.extab. */
#pragma once

#include "cfi/row.h"
#include "support/reader.h"

struct ehabi_table {
    struct bytes index;
    uint64_t index_address;
    struct data_format format;
    struct reader *image; /* By ELF address. */
};

/* False if the address has no entry, or one that is malformed or says that it cannot be unwound. */
bool ehabi_find(const struct ehabi_table *table, uint64_t elf_address, struct cfi_row *row);
