/* Reads single entries of .symtab and .dynsym. */
#pragma once

#include "modules/elf/elf_image.h"

struct elf_symbol_table {
    struct bytes entries;
    struct bytes strings;
    struct data_format format;
    size_t count; /* 0 if the image has no such table. */
};

struct elf_symbol {
    uint64_t name_offset;
    uint64_t value;
    uint64_t size;
    uint16_t section_index;
    uint8_t type;
    uint8_t binding;
};

/* Whether there is a .symtab. NULL is allowed. */
bool elf_has_full_symbols(const struct elf_image *image);
struct elf_symbol_table elf_full_symbols(const struct elf_image *image);

/* Found through the dynamic segment where there are no section headers. */
struct elf_symbol_table elf_dynamic_symbols(const struct elf_image *image);

/* All zeros past the end of the table. */
struct elf_symbol elf_symbol_at(const struct elf_symbol_table *table, uint64_t index);

bool elf_may_have_descriptors(const struct elf_image *image);

/* Where the code is, given a function's address as a symbol or the file header has it. Under the
 * first ABI for 64-bit PowerPC, that is the address of a descriptor. */
uint64_t elf_code_address(const struct elf_image *image, uint64_t function_address);

/* The same without the bit that marks Thumb code. */
uint64_t elf_code_start(const struct elf_image *image, uint64_t function_address);
