/* The interface through which everything reads a target's memory. */
#pragma once

#include "support/container.h"
#include "support/cursor.h"

/* Embed this in the reader's own state; CONTAINER_OF leads back to it. */
struct reader {
    /* Copies all `size` bytes, or returns false. A failed read is an outcome, not an error. */
    bool (*read)(struct reader *reader, uint64_t address, void *out, size_t size);
    /* A reader that has only a copy of some memory sets these when a read falls outside it. The
     * walk then ends at once, since whatever it went on to guess would be thrown away. */
    bool has_missed;
    uint64_t missed_address;
};

/* Reads an unsigned number of up to 8 bytes. */
static inline bool reader_number(struct reader *reader, uint64_t address, size_t size,
                                 bool big_endian, uint64_t *value) {
    uint8_t data[sizeof *value];
    if (!reader->read(reader, address, data, size))
        return false;
    *value = number_decode(data, size, big_endian);
    return true;
}

static inline bool reader_word(struct reader *reader, uint64_t address, struct data_format format,
                               uint64_t *value) {
    return reader_number(reader, address, format.word_size, format.big_endian, value);
}
