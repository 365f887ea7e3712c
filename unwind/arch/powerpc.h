/* PowerPC, in both sizes and byte orders. The first 32 slots are the general registers. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    PPC_SP = 1,
    PPC_FP = 31,
    PPC_PC,
    PPC_LR,
    PPC_CTR,
};

instruction_decoder powerpc_decode;
