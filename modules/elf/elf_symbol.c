#include "modules/elf/elf_symbol.h"

static size_t entry_size(struct data_format format) {
    return format.word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static struct elf_symbol_table table_in_section(const struct elf_image *image, uint32_t type) {
    const struct elf_section *section = elf_image_section_of_type(image, type);
    if (!section || section->link >= image->section_count)
        return (struct elf_symbol_table){0};
    return (struct elf_symbol_table){section->bytes, image->sections[section->link].bytes,
                                     image->format,
                                     section->bytes.size / entry_size(image->format)};
}

bool elf_has_full_symbols(const struct elf_image *image) {
    return image && elf_image_section_of_type(image, SHT_SYMTAB);
}

struct elf_symbol_table elf_full_symbols(const struct elf_image *image) {
    return table_in_section(image, SHT_SYMTAB);
}

static struct bytes dynamic_view(const struct elf_image *image, uint64_t tag) {
    uint64_t elf_address = elf_image_dynamic(image, tag);
    return elf_address ? elf_image_view(image, elf_address) : (struct bytes){0};
}

/* Nothing states the count. It is one past the end of the hash chain that starts last. */
static uint64_t count_by_gnu_hash(struct cursor hash) {
    uint64_t bucket_count = cursor_unsigned(&hash, 4);
    uint64_t first_hashed = cursor_unsigned(&hash, 4);
    uint64_t filter_words = cursor_unsigned(&hash, 4);
    cursor_bytes(&hash, 4 + filter_words * hash.format.word_size);
    uint64_t last = 0;
    for (uint64_t i = 0; i < bucket_count && !hash.failed; i++) {
        uint64_t chain_start = cursor_unsigned(&hash, 4);
        last = MAX(last, chain_start);
    }
    if (last < first_hashed)
        return first_hashed;
    cursor_bytes(&hash, (last - first_hashed) * 4);
    while (!(cursor_unsigned(&hash, 4) & 1) && !hash.failed)
        last++;
    return last + 1;
}

struct elf_symbol_table elf_dynamic_symbols(const struct elf_image *image) {
    struct elf_symbol_table table = table_in_section(image, SHT_DYNSYM);
    if (table.count > 0)
        return table;
    struct cursor hash = cursor_at(dynamic_view(image, DT_HASH), 4, image->format);
    uint64_t count = cursor_unsigned(&hash, 4);
    if (hash.failed)
        count = count_by_gnu_hash(cursor_at(dynamic_view(image, DT_GNU_HASH), 0, image->format));
    struct bytes entries = dynamic_view(image, DT_SYMTAB);
    return (struct elf_symbol_table){entries, dynamic_view(image, DT_STRTAB), image->format,
                                     MIN(count, entries.size / entry_size(image->format))};
}

struct elf_symbol elf_symbol_at(const struct elf_symbol_table *table, uint64_t index) {
    struct cursor cursor =
        cursor_at(table->entries, index * entry_size(table->format), table->format);
    struct elf_symbol symbol = {.name_offset = cursor_unsigned(&cursor, 4)};
    bool wide = table->format.word_size == 8;
    if (!wide) {
        symbol.value = cursor_unsigned(&cursor, 4);
        symbol.size = cursor_unsigned(&cursor, 4);
    }
    uint8_t information = cursor_byte(&cursor);
    cursor_byte(&cursor);
    symbol.type = ELF64_ST_TYPE(information);
    symbol.binding = ELF64_ST_BIND(information);
    symbol.section_index = (uint16_t)cursor_unsigned(&cursor, 2);
    if (wide) {
        symbol.value = cursor_unsigned(&cursor, 8);
        symbol.size = cursor_unsigned(&cursor, 8);
    }
    return symbol;
}

bool elf_may_have_descriptors(const struct elf_image *image) {
    return image->machine == EM_PPC64 && image->format.big_endian;
}

/* A copy from memory has no sections. */
static bool is_descriptor(const struct elf_image *image, uint64_t function_address) {
    const struct elf_section *descriptors = elf_image_section(image, ".opd");
    if (descriptors)
        return function_address - descriptors->elf_address < descriptors->size;
    const struct elf_segment *segment = elf_image_segment_at(image, function_address);
    return segment && !(segment->flags & PF_X);
}

uint64_t elf_code_address(const struct elf_image *image, uint64_t function_address) {
    if (!elf_may_have_descriptors(image) || !is_descriptor(image, function_address))
        return function_address;
    struct cursor descriptor = cursor_at(elf_image_view(image, function_address), 0, image->format);
    return cursor_word(&descriptor);
}

uint64_t elf_code_start(const struct elf_image *image, uint64_t function_address) {
    uint64_t address = elf_code_address(image, function_address);
    return image->machine == EM_ARM ? address - address % 2 : address;
}
