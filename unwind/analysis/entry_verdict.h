/* Finds the places where a function could start, and tests whether one does. */
#pragma once

#include "unwind/code.h"

enum {
    HEADS_CHUNK_SIZE = 1024
};

/* The instructions in one chunk that nothing runs straight into, or that follow a call. */
struct block_heads {
    size_t count;
    struct block_head {
        uint16_t offset;
        bool follows_call;
    } heads[HEADS_CHUNK_SIZE];
};

/* `chunk` is a multiple of the chunk size. The result is cut to its `count`. */
const struct block_heads *block_heads_of(const struct code *code, uint64_t chunk);

enum entry_verdict {
    ENTRY_REFUTED,   /* The code from here uses a frame that it did not make. */
    ENTRY_POSSIBLE,  /* Nothing speaks for or against. */
    ENTRY_FRAMELESS, /* It reaches an exit without making a frame. */
    ENTRY_FRAMED,    /* It makes a frame, and takes it down or makes aligned calls in it. */
};

enum entry_verdict entry_verdict_of(const struct code *code, uint64_t address);
