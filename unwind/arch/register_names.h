/* Registers as debuggers and assemblers spell them. */
#pragma once

#include "unwind/arch/arch.h"

/* NO_SLOT for a register that no walk needs. Letter case and a leading $ or % do not matter. Sets
 * `is_alias` unless the name is the one in the architecture's table. */
int arch_slot_named(const struct arch *arch, const char *name, bool *is_alias);
