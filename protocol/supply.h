/* The registers, memory and modules in the parameters of `unwind`. */
#pragma once

#include "protocol/parameters.h"
#include "targets/supplied/supplied.h"

extern const struct parameter supply_parameters[];

/* `parameters` have passed the check, and must outlive the supply. On failure, still call
 * `supply_deinit`. */
bool supply_init(struct supply *supply, const struct arch *arch, const cJSON *parameters,
                 struct error *error);
void supply_deinit(struct supply *supply);
