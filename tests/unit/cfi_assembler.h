/* Builds CFI sections byte by byte, for what compilers rarely emit. It shares no code with the
 * parser. */
#pragma once

#include "cfi/table.h"
#include "unit.h"

#include <dwarf.h>

enum {
    SECTION_ADDRESS = 0x3000,
    TEXT_BASE = 0x800,
    DATA_BASE = 0x900,
    FUNCTION = 0x1000,
    FUNCTION_SIZE = 0x100,
    STACK_COLUMN = 7,
    RETURN_COLUMN = 16,
    DATA_ALIGNMENT = -4,
};

struct assembler {
    struct data_format format;
    enum cfi_source source;
    uint64_t address; /* Of the first byte. */
    uint8_t bytes[8192];
    size_t size;
    size_t record_start; /* Just after the length of the open record. */
    size_t length_size;
};

/* Zero means the usual. */
struct cie {
    uint8_t version;
    const char *augmentation;
    bool is_64_bit;
    uint8_t encoding;
    uint8_t personality_encoding;
    uint8_t address_size;
    uint8_t segment_size;
    unsigned code_alignment;
    unsigned return_column;
    size_t offset; /* Set by `emit_cie`. */
};

extern const struct data_format all_formats[4];

#define FOR_EACH_FORMAT(format)                                                                    \
    for (const struct data_format *(format) = all_formats; (format) < all_formats + 4; (format)++)
#define BYTES(...)                                                                                 \
    ((struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof(const uint8_t[]){__VA_ARGS__}})

struct assembler assembler_for(struct data_format format, enum cfi_source source);

void emit(struct assembler *out, struct bytes bytes);
void emit_number(struct assembler *out, size_t size, uint64_t value);
void emit_uleb128(struct assembler *out, uint64_t value);
void emit_sleb128(struct assembler *out, int64_t value);
void emit_pointer(struct assembler *out, uint8_t encoding, uint64_t address);

/* Its instructions put the CFA at STACK_COLUMN + 8, and the return address at CFA - 8. */
void emit_cie(struct assembler *out, struct cie *cie);

/* Emit the instructions between the two. `begin_fde` returns the record's offset. */
size_t begin_fde(struct assembler *out, const struct cie *cie, uint64_t start, uint64_t size);
void end_record(struct assembler *out);

struct cfi_section section_of(const struct assembler *assembler);

/* Looks the address up in a table that is made for the purpose. */
bool find_row(const struct assembler *assembler, uint64_t address, struct cfi_row *row);
