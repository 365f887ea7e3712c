/* Alpha. Slots are the register numbers, with pc in the place of the zero register. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    ALPHA_V0,
    ALPHA_T7 = 8,
    ALPHA_S0,
    ALPHA_FP = 15,
    ALPHA_T8 = 22,
    ALPHA_T9,
    ALPHA_T11 = 25,
    ALPHA_RA,
    ALPHA_T12,
    ALPHA_AT,
    ALPHA_GP,
    ALPHA_SP,
    ALPHA_PC,
};

instruction_decoder alpha_decode;
