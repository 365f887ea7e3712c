/* An index of eight entries, and then what they point to. */
#include "cfi/ehabi.h"
#include "fuzz.h"

enum {
    INDEX_SIZE = 64
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct input_memory memory = {{read_input}, {data, size}};
    struct ehabi_table table = {{data, MIN(size, INDEX_SIZE)}, 0, {4}, &memory.reader};
    struct cursor index = cursor_at(table.index, 0, table.format);
    while (cursor_left(&index) > 0) {
        uint64_t place = index.position;
        uint64_t address = word_wrap(table.format, place + cursor_word(&index));
        struct cfi_row row;
        if (ehabi_find(&table, address, &row))
            g_assert(row.start <= address && row.rule_count <= 16);
    }
    return 0;
}
