#include "cfi/table.h"

#include "cfi/program.h"
#include "support/address_table.h"
#include "support/arena.h"
#include "support/range_index.h"

#include <dwarf.h>
#include <glib.h>

struct cfi_table {
    struct cfi_section section;
    struct cfi_header header;
    struct address_table cies; /* By section offset. */
    struct arena arena;
    struct range_index fdes; /* To section offsets. */
    bool indexed;
};

bool cfi_parse_header(struct bytes bytes, uint64_t elf_address, struct data_format format,
                      struct cfi_header *header) {
    struct cursor cursor = cursor_at(bytes, 0, format);
    *header = (struct cfi_header){.bases = {.section = elf_address, .data = elf_address}};
    uint8_t version = cursor_byte(&cursor);
    uint8_t address_encoding = cursor_byte(&cursor);
    uint8_t count_encoding = cursor_byte(&cursor);
    header->encoding = cursor_byte(&cursor);
    header->eh_frame_address = cfi_read_pointer(&cursor, address_encoding, &header->bases);
    if (version != 1 || address_encoding == DW_EH_PE_omit || cursor.failed)
        return false;
    uint64_t count = cfi_read_pointer(&cursor, count_encoding, &header->bases);
    size_t entry_size = 2 * cfi_pointer_size(header->encoding, format);
    if (entry_size > 0 && count <= cursor_left(&cursor) / entry_size)
        header->entry_count = count;
    header->entries = cursor;
    return true;
}

struct cfi_table *cfi_table_create(const struct cfi_section *section,
                                   const struct cfi_header *header) {
    struct cfi_table *table = g_new0(struct cfi_table, 1);
    table->section = *section;
    if (header)
        table->header = *header;
    return table;
}

void cfi_table_destroy(struct cfi_table *table) {
    address_table_deinit(&table->cies);
    arena_deinit(&table->arena);
    range_index_deinit(&table->fdes);
    g_free(table);
}

size_t cfi_table_size(const struct cfi_table *table) {
    return sizeof *table + address_table_size(&table->cies) + table->arena.size +
           range_index_size(&table->fdes);
}

static const struct cfi_cie *cie_at(struct cfi_table *table, uint64_t offset) {
    struct cfi_cie *known = address_table_get(&table->cies, offset);
    if (known)
        return known;
    struct cfi_entry entry;
    struct cfi_cie cie;
    if (!cfi_parse_entry(&table->section, offset, &entry) ||
        !cfi_parse_cie(&table->section, &entry, &cie))
        return NULL;
    known = arena_copy(&table->arena, &cie, sizeof cie);
    address_table_put(&table->cies, offset, known);
    return known;
}

static bool fde_of(struct cfi_table *table, const struct cfi_entry *entry, struct cfi_fde *fde) {
    if (entry->kind != CFI_ENTRY_FDE)
        return false;
    const struct cfi_cie *cie = cie_at(table, entry->cie_offset);
    return cie && cfi_parse_fde(&table->section, entry, cie, fde);
}

/* Fields are numbered through the table: entry n has its address at 2n and its FDE at 2n + 1. */
static uint64_t header_field(const struct cfi_header *header, uint64_t field) {
    struct cursor cursor = header->entries;
    cursor_bytes(&cursor, field * cfi_pointer_size(header->encoding, cursor.format));
    return cfi_read_pointer(&cursor, header->encoding, &header->bases);
}

static bool search_header(const struct cfi_table *table, uint64_t elf_address, uint64_t *offset) {
    uint64_t low = 0;
    uint64_t high = table->header.entry_count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (header_field(&table->header, 2 * middle) <= elf_address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    *offset = header_field(&table->header, 2 * low - 1) - table->section.bases.section;
    return true;
}

static void build_index(struct cfi_table *table) {
    struct cfi_entry entry;
    for (uint64_t offset = 0; cfi_parse_entry(&table->section, offset, &entry);
         offset = entry.next_offset) {
        if (entry.kind == CFI_ENTRY_TERMINATOR && table->section.source == CFI_SOURCE_EH_FRAME)
            break;
        /* Linkers move the FDEs of discarded functions to 0, where they overlap live code. */
        struct cfi_fde fde;
        if (fde_of(table, &entry, &fde) && fde.start != 0)
            range_index_add(&table->fdes, fde.start, fde.end, offset);
    }
    range_index_sort(&table->fdes);
    table->indexed = true;
}

static bool search_index(struct cfi_table *table, uint64_t elf_address, uint64_t *offset) {
    if (!table->indexed)
        build_index(table);
    const struct range *range = range_index_find(&table->fdes, elf_address, NULL);
    if (range)
        *offset = range->value;
    return range != NULL;
}

bool cfi_table_find(struct cfi_table *table, uint64_t elf_address, struct cfi_row *row) {
    uint64_t offset;
    struct cfi_entry entry;
    struct cfi_fde fde;
    bool found = table->header.entry_count > 0 ? search_header(table, elf_address, &offset)
                                               : search_index(table, elf_address, &offset);
    return found && cfi_parse_entry(&table->section, offset, &entry) &&
           fde_of(table, &entry, &fde) && elf_address >= fde.start && elf_address < fde.end &&
           cfi_run_program(&table->section, &fde, elf_address, row);
}
