/* The DW_EH_PE pointer encodings of .eh_frame and .eh_frame_hdr. */
#pragma once

#include "support/reader.h"

/* What encoded pointers are relative to. All are ELF addresses. */
struct cfi_bases {
    uint64_t section; /* The address of the cursor's first byte. */
    uint64_t text;
    uint64_t data;
    uint64_t function;
    struct reader *image; /* Reads ELF addresses, for indirect pointers. May be NULL. */
};

/* Fails the cursor on an unknown encoding, or an indirect pointer that cannot be read. */
uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct cfi_bases *bases);

/* The bytes that a pointer takes, or 0 if that varies. */
size_t cfi_pointer_size(uint8_t encoding, struct data_format format);
