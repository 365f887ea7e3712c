/* Instruction analysis: the rows that the code around an address implies, for when no table gives
 * one. It reads no stack, so its answer is kept with the code like any other row. */
#pragma once

#include "unwind/code.h"

enum {
    MAX_CANDIDATES = 4
};

enum candidate_trust {
    TRUST_GUESS,
    TRUST_LIKELY,  /* One direction gives it. */
    TRUST_CERTAIN, /* Both directions agree, or one needs no assumption. */
};

struct analysis {
    size_t count;
    struct candidate {
        const struct cfi_row *row;
        enum candidate_trust trust;
    } candidates[MAX_CANDIDATES]; /* Best first. */
    bool is_outermost;            /* The code is the program's entry point. */
};

/* `address` is the start of an instruction: for a frame that has made a call, of that call. The
 * result lasts until the request ends. */
const struct analysis *analysis_of(const struct code *code, uint64_t address);

/* The row at the first instruction of any function. */
void analysis_entry_row(const struct arch *arch, struct cfi_row *row);
