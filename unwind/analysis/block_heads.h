/* Finds the places where a function could start. */
#pragma once

#include "unwind/code.h"

enum {
    HEADS_CHUNK_SIZE = 1024
};

struct block_heads {
    size_t count;
    struct block_head {
        uint16_t offset;
        enum __attribute__((packed)) head_kind {
            HEAD_NONE,
            HEAD_AFTER_BREAK, /* Nothing runs straight into it. */
            HEAD_AFTER_CALL,
            HEAD_OF_PROLOGUE, /* It lowers sp, and what seems to run into it may be data. */
        } kind;
    } heads[HEADS_CHUNK_SIZE];
};

/* `chunk` is a multiple of the chunk size, but for the mode bit. The result is cut to its `count`.
 */
const struct block_heads *block_heads_of(const struct code *code, uint64_t chunk);
