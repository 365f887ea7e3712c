/* What x86-64 and i386 share. */
#pragma once

#include "unwind/arch/arch.h"

plt_decoder x86_decode_plt;
