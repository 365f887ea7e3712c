/* AArch64. Slots are the DWARF numbers. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    A64_IP0 = 16,
    A64_IP1,
    A64_FP = 29,
    A64_LR,
    A64_SP,
    A64_PC,
};

instruction_decoder aarch64_decode;
