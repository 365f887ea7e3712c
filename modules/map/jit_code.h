/* Copies of one target's code that is in no module, and the notes made on them. Such code can be
 * rewritten at any time, so each request first compares the copies with the target, and any
 * difference drops everything. Zero-initialize to start. Not thread-safe. */
#pragma once

#include "modules/memo.h"
#include "support/reader.h"

enum {
    JIT_PAGE_SIZE = 4096,
    JIT_PAGE_OVERLAP = 16, /* So that an instruction at a page's end can be seen whole. */
};

struct jit_code {
    struct address_table pages;
    struct memo notes;
    bool is_checked; /* Clear it between requests. */
};

void jit_code_deinit(struct jit_code *jit);

/* The bytes from an address to just past its page, or to `limit` if that is sooner. */
struct bytes jit_code_view(struct jit_code *jit, struct reader *memory, uint64_t runtime_address,
                           uint64_t limit);

struct memo *jit_code_notes(struct jit_code *jit, struct reader *memory);
