/* The OpenRPC document, made from the tables that check parameters. */
#pragma once

#include "protocol/parameters.h"

/* It has no methods yet. */
cJSON *openrpc_create(void);

/* `tables` is as for parameters_check. */
void openrpc_add_method(cJSON *document, const char *name, const char *summary, const char *result,
                        const struct parameter *const *tables);
