/* The search for the image of a core's module: a file that matches, or else what the core itself
 * holds of it. */
#pragma once

#include "targets/core/core_map.h"

/* Sets the module's faults, and its handle and headers if it can. It does nothing the second time,
 * unless the file has been overwritten since. */
void core_module_seek(struct core_map *map, struct loaded_module *module);
