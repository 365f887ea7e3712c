/* A byte that picks the format, and then a CFI section. Every FDE's rows and expressions are run.
 */
#include "cfi/expression.h"
#include "cfi/table.h"
#include "fuzz.h"

enum {
    MAX_ROWS = 200
};

static bool read_register(const struct cfi_frame *frame, uint64_t column, uint64_t *value) {
    (void)frame;
    *value = column * 8;
    return column < 17;
}

static void check_row(const struct cfi_row *row, const struct cfi_frame *frame, uint64_t address) {
    g_assert(row->start <= address && address < row->end && row->rule_count <= CFI_MAX_RULES);
    uint64_t cfa = cfi_evaluate(row->cfa.expression, frame, NULL).value;
    for (size_t i = 0; i < row->rule_count; i++)
        cfi_evaluate(row->rules[i].expression, frame, &cfa);
}

static bool read_fde(const struct cfi_section *section, const struct cfi_entry *entry,
                     uint64_t *start) {
    struct cfi_entry cie_entry;
    struct cfi_cie cie;
    struct cfi_fde fde;
    bool ok = entry->kind == CFI_ENTRY_FDE &&
              cfi_parse_entry(section, entry->cie_offset, &cie_entry) &&
              cfi_parse_cie(section, &cie_entry, &cie) && cfi_parse_fde(section, entry, &cie, &fde);
    *start = ok ? fde.start : 0;
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    struct input_memory memory = {{read_input}, {data + 1, size - 1}};
    struct cfi_section section = {data[0] & 1 ? CFI_SOURCE_DEBUG_FRAME : CFI_SOURCE_EH_FRAME,
                                  memory.bytes,
                                  {data[0] & 2 ? 4 : 8, data[0] & 4},
                                  {.image = &memory.reader}};
    struct cfi_frame frame = {section.format, &memory.reader, 0, read_register};
    struct cfi_header header;
    bool has_header = data[0] & 8 && cfi_parse_header(bytes_from(memory.bytes, size / 2), size / 2,
                                                      section.format, &header);
    struct cfi_table *table = cfi_table_create(&section, has_header ? &header : NULL);
    struct cfi_entry entry;
    size_t count = 0;
    for (uint64_t offset = 0; count++ < MAX_ROWS && cfi_parse_entry(&section, offset, &entry);
         offset = entry.next_offset) {
        uint64_t address;
        struct cfi_row row;
        for (bool has_fde = read_fde(&section, &entry, &address);
             has_fde && count++ < MAX_ROWS && cfi_table_find(table, address, &row);
             address = row.end)
            check_row(&row, &frame, address);
    }
    cfi_table_destroy(table);
    cfi_evaluate(memory.bytes, &frame, NULL);
    return 0;
}
