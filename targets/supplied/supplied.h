/* A target whose registers, memory and modules all come from the caller, with each request. What
 * it keeps from one request to the next only saves time. */
#pragma once

#include "targets/supplied/supplied_map.h"
#include "targets/target.h"

struct supply {
    struct registers registers; /* At least pc and sp. */
    GArray *pieces;             /* Of struct memory_piece. */
    GArray *modules;            /* Of struct supplied_module. */
};

struct target *supplied_target_create(const char *arch_name, const struct target_options *options,
                                      struct error *error);

/* Returns how many bytes the walk lacked at the stack's unreadable address; or 0 if no more memory
 * would change it. */
uint64_t supplied_target_walk(struct target *target, const struct supply *supply,
                              const struct walk_options *options, struct stack *stack);
