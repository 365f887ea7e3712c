/* What an address is called in the source. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    MAX_INLINE_DEPTH = 256
};

enum symbol_level {
    SYMBOLS_NONE,
    SYMBOLS_NAMES, /* From symbol tables alone. */
    SYMBOLS_FULL,  /* Also files, lines and inlined calls. */
};

/* An unknown part is NULL or 0. */
struct source_frame {
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t column;
};

/* Inlined calls first, and last the function that holds them. Never empty. */
struct source_frames {
    const struct source_frame *frames;
    size_t count;
};
