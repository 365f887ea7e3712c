/* The CFI machine: runs the DW_CFA instructions of a CIE and an FDE. */
#pragma once

#include "cfi/entry.h"

/* Fills in the row for `elf_address`, which the FDE must cover. False if the instructions up to
 * there are malformed or pass a cap. */
bool cfi_run_program(const struct cfi_section *section, const struct cfi_fde *fde,
                     uint64_t elf_address, struct cfi_row *row);
