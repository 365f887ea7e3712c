/* The bounded reader that all untrusted bytes go through.
 *
 * Failure is sticky: a read past the end yields zero, moves to the end and sets `failed`. So a
 * parser reads a whole record and checks once. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A view of bytes that someone else owns. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

/* How a target lays out its numbers. Never the host's. */
struct data_format {
    uint8_t word_size;
    bool big_endian;
};

struct cursor {
    struct bytes bytes;
    size_t position;
    struct data_format format;
    bool failed;
};

/* The given part of `bytes`, or no bytes unless all of it is there. */
static inline struct bytes bytes_slice(struct bytes bytes, uint64_t offset, uint64_t size) {
    if (!bytes.data || offset > bytes.size || size > bytes.size - offset)
        return (struct bytes){0};
    return (struct bytes){bytes.data + offset, size};
}

static inline struct bytes bytes_from(struct bytes bytes, uint64_t offset) {
    return bytes_slice(bytes, offset, bytes.size - offset);
}

static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* Wraps `value` around as the target's arithmetic would. */
static inline uint64_t word_wrap(struct data_format format, uint64_t value) {
    return format.word_size < 8 ? value & ((UINT64_C(1) << format.word_size * 8) - 1) : value;
}

/* Reads the low `size` bytes of `value`, 1 to 8, as a signed number. */
static inline int64_t sign_extend(uint64_t value, size_t size) {
    size_t unused_bits = (64 - size * 8) & 63;
    return (int64_t)(value << unused_bits) >> unused_bits;
}

/* Decodes an unsigned number of up to 8 bytes. */
static inline uint64_t number_decode(const uint8_t *data, size_t size, bool big_endian) {
    uint64_t value = 0;
    if (size == sizeof value) {
        memcpy(&value, data, sizeof value);
        return big_endian ? be64toh(value) : le64toh(value);
    }
    for (size_t i = 0; i < size; i++)
        value = value << 8 | data[big_endian ? i : size - 1 - i];
    return value;
}

static inline void number_encode(uint8_t *data, size_t size, bool big_endian, uint64_t value) {
    for (size_t i = 0; i < size; i++)
        data[big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

static inline void cursor_fail(struct cursor *cursor) {
    cursor->position = cursor->bytes.size;
    cursor->failed = true;
}

static inline void cursor_seek(struct cursor *cursor, uint64_t position) {
    if (cursor->failed || position > cursor->bytes.size)
        cursor_fail(cursor);
    else
        cursor->position = position;
}

static inline struct cursor cursor_at(struct bytes bytes, uint64_t position,
                                      struct data_format format) {
    struct cursor cursor = {.bytes = bytes, .format = format};
    cursor_seek(&cursor, position);
    return cursor;
}

static inline size_t cursor_left(const struct cursor *cursor) {
    return cursor->bytes.size - cursor->position;
}

static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size) {
    struct bytes taken = bytes_slice(cursor->bytes, cursor->position, size);
    if (taken.size == size)
        cursor->position += size;
    else
        cursor_fail(cursor);
    return taken;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size) {
    struct bytes taken = cursor_bytes(cursor, size);
    return taken.data ? number_decode(taken.data, size, cursor->format.big_endian) : 0;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size) {
    return sign_extend(cursor_unsigned(cursor, size), size);
}

static inline uint8_t cursor_byte(struct cursor *cursor) {
    return (uint8_t)cursor_unsigned(cursor, 1);
}

static inline uint64_t cursor_word(struct cursor *cursor) {
    return cursor_unsigned(cursor, cursor->format.word_size);
}

uint64_t cursor_leb128(struct cursor *cursor, bool is_signed);

/* Most of these numbers take one byte. */
static inline uint64_t cursor_uleb128(struct cursor *cursor) {
    if (cursor_left(cursor) > 0 && cursor->bytes.data[cursor->position] < 0x80)
        return cursor->bytes.data[cursor->position++];
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb128(struct cursor *cursor) {
    return (int64_t)cursor_leb128(cursor, true);
}

/* Reads the length that starts a DWARF record, and makes the cursor end where the record does.
 * Returns the size of the record's offsets: 4 or 8. */
size_t cursor_enter_record(struct cursor *cursor);

/* A NUL-terminated string inside the bytes; "" on failure. */
const char *cursor_string(struct cursor *cursor);

/* The string at `offset` of a string table; "" if there is none. */
const char *bytes_string(struct bytes table, uint64_t offset);

/* In lower case; free it with g_free. */
char *bytes_to_hex(struct bytes bytes);
