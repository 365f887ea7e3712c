/* RISC-V. Slots are the register numbers, with pc in the place of the zero register. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    RV_PC,
    RV_RA,
    RV_SP,
    RV_T0 = 5,
    RV_T1,
    RV_FP = 8,
    RV_S1,
    RV_A0,
    RV_A7 = 17,
    RV_T3 = 28,
    RV_SLOTS = 32,
};

instruction_decoder riscv_decode;
