/* The records of .eh_frame and .debug_frame: CIEs and FDEs. Parsed records point into the
 * section's bytes. */
#pragma once

#include "cfi/pointer.h"
#include "cfi/row.h"

struct cfi_section {
    enum cfi_source source;
    struct bytes bytes;
    struct data_format format;
    struct cfi_bases bases;
};

/* What CIEs and FDEs have in common. */
struct cfi_entry {
    enum {
        CFI_ENTRY_CIE,
        CFI_ENTRY_FDE,
        CFI_ENTRY_TERMINATOR,
    } kind;
    uint64_t cie_offset; /* Of an FDE's CIE. */
    uint64_t next_offset;
    struct cursor body; /* Positions are section offsets; it ends where the entry does. */
};

struct cfi_cie {
    uint64_t code_alignment;
    int64_t data_alignment;
    uint16_t return_column;
    uint8_t pointer_encoding;
    uint8_t segment_size;
    bool has_augmentation_data;
    bool signal_frame;
    struct cursor instructions;
};

struct cfi_fde {
    const struct cfi_cie *cie;
    uint64_t start; /* ELF addresses. */
    uint64_t end;
    struct cursor instructions;
};

/* Each returns false if the record is cut short or malformed. */
bool cfi_parse_entry(const struct cfi_section *section, uint64_t offset, struct cfi_entry *entry);
bool cfi_parse_cie(const struct cfi_section *section, const struct cfi_entry *entry,
                   struct cfi_cie *cie);
bool cfi_parse_fde(const struct cfi_section *section, const struct cfi_entry *entry,
                   const struct cfi_cie *cie, struct cfi_fde *fde);
