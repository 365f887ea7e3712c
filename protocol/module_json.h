/* Modules and unwind rules as JSON. The caller owns the results. */
#pragma once

#include "protocol/json.h"
#include "unwind/walk.h"

cJSON *module_json(const struct mapping *mapping, const struct module_report *report);

/* Adds the row's source, range and rules to `object`. */
void json_add_row(cJSON *object, const struct cfi_row *row, const struct arch *arch,
                  uint64_t load_bias);
