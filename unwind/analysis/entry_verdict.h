/* Tests whether a function starts at an address. */
#pragma once

#include "unwind/code.h"

enum entry_verdict {
    ENTRY_REFUTED,   /* The code from here uses a frame that it did not make. */
    ENTRY_POSSIBLE,  /* Nothing speaks for or against. */
    ENTRY_FRAMELESS, /* It reaches an exit without making a frame. */
    ENTRY_FRAMED,    /* It makes a frame, and takes it down or makes aligned calls in it. */
};

enum entry_verdict entry_verdict_of(const struct code *code, uint64_t address);
