#include "support/cursor.h"

#include <glib.h>

uint64_t cursor_leb128(struct cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = cursor_byte(cursor);
        /* Linkers pad these numbers, so bits past the 64th are dropped rather than refused. */
        if (shift < 64) {
            value |= (uint64_t)(byte & 0x7f) << shift;
            shift += 7;
        }
    } while (byte & 0x80);
    if (is_signed && shift < 64 && (byte & 0x40))
        value |= UINT64_MAX << shift;
    return cursor->failed ? 0 : value;
}

size_t cursor_enter_record(struct cursor *cursor) {
    uint64_t length = cursor_unsigned(cursor, 4);
    size_t offset_size = length == UINT32_MAX ? 8 : 4;
    if (offset_size == 8)
        length = cursor_unsigned(cursor, 8);
    if (length > cursor_left(cursor))
        cursor_fail(cursor);
    else
        cursor->bytes.size = cursor->position + length;
    return offset_size;
}

const char *cursor_string(struct cursor *cursor) {
    struct bytes rest = bytes_from(cursor->bytes, cursor->position);
    const uint8_t *end = rest.size ? memchr(rest.data, 0, rest.size) : NULL;
    if (!end) {
        cursor_fail(cursor);
        return "";
    }
    cursor->position += (size_t)(end - rest.data) + 1;
    return (const char *)rest.data;
}

const char *bytes_string(struct bytes table, uint64_t offset) {
    struct cursor cursor = cursor_at(table, offset, (struct data_format){0});
    return cursor_string(&cursor);
}

char *bytes_to_hex(struct bytes bytes) {
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < bytes.size; i++)
        g_string_append_printf(text, "%02x", bytes.data[i]);
    return g_string_free(text, false);
}
