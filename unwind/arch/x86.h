/* What x86-64 and i386 share. */
#pragma once

#include "unwind/arch/arch.h"

instruction_decoder x86_decode;
jump_finder x86_find_jump;
plt_decoder x86_decode_plt;
extern const uint8_t x86_call_sizes[];
