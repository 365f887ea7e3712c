/* SPARC, in both sizes. Slots are the register numbers, with pc in the place of g0. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    SPARC_PC,
    SPARC_G1,
    SPARC_O0 = 8,
    SPARC_SP = 14,
    SPARC_O7,
    SPARC_L0,
    SPARC_FP = 30,
    SPARC_I7,
};

instruction_decoder sparc_decode;
