/* Each unit of .debug_info is found by the length of the one before, so one damaged length hides
 * all that follow. */
#pragma once

#include "modules/dwarf/dwarf_file.h"

/* A copy of the section, in which each such length leads to the next unit that looks sound. NULL if
 * there is nothing to mend. It reads every unit's header. Free it with g_free. */
uint8_t *unit_lengths_mend(const struct dwarf_file *file);
