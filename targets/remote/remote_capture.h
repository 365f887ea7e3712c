/* The stacks of a stopped remote process, in a number of flights that does not grow with its
 * threads: one for all registers, one for the tops of all stacks, and one for each time that any
 * walk runs off what has been read. */
#pragma once

#include "targets/remote/remote_map.h"

/* Fills in the stacks of `threads`, within a hold. `extents` maps a tid to how many bytes of its
 * stack the last capture needed, and is brought up to date. Gives up once `is_unwanted`. */
void remote_capture(struct remote_map *map, const struct walk_options *options, GArray *threads,
                    GHashTable *extents, const atomic_bool *is_unwanted);
