/* The image of a module that a caller has named: its file, or else a copy from the given memory. */
#pragma once

#include "targets/supplied/supplied_map.h"

/* Sets `is_wanted` if the module has no image, but more memory could give it one. */
struct loaded_module *supplied_module_create(struct supplied_map *map,
                                             const struct supplied_module *given);

/* As supplied_map_require, for all that a copy of the module needs. */
bool supplied_module_require(struct supplied_map *map, const struct loaded_module *module);
