/* Cuts a byte stream into messages. The first message picks the framing for both directions: one
 * JSON text per line, or Content-Length headers as in LSP. */
#pragma once

#include "support/cursor.h"
#include "support/error.h"

#include <glib.h>

enum {
    MAX_MESSAGE_SIZE = 16 << 20,
    MAX_HEADERS_SIZE = 8 << 10,
    FRAME_PREFIX_SIZE = 48,
};

struct framer {
    enum {
        FRAMING_UNKNOWN,
        FRAMING_LINES,
        FRAMING_HEADERS,
    } framing;
    GString *buffer;
    size_t start;    /* Of the next message. */
    size_t searched; /* Bytes from there that hold no newline. */
    bool is_skipping_line;
    bool is_at_end;
    bool is_broken; /* No later message can be found. */
};

enum framer_outcome {
    FRAMER_MESSAGE,
    FRAMER_NEEDS_MORE,
    FRAMER_ERROR,
};

void framer_init(struct framer *framer);
void framer_deinit(struct framer *framer);

/* No bytes mean the end of the stream. */
void framer_feed(struct framer *framer, const char *data, size_t size);

/* `message` is valid until the next call or feed. */
enum framer_outcome framer_next(struct framer *framer, struct bytes *message, struct error *error);

/* What goes before and after a reply of `size` bytes. */
void framer_wrap(const struct framer *framer, size_t size, char prefix[FRAME_PREFIX_SIZE],
                 const char **suffix);
