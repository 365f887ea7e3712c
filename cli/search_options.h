/* The options that say where a target's files are and how much to name, as an argp child. Its input
 * is a cJSON object, in which it sets the parameters of the same meaning. */
#pragma once

#include "cli/commands.h"
#include "protocol/json.h"

extern const struct argp search_argp;

/* Replaces any earlier value. */
void parameter_set(cJSON *object, const char *key, cJSON *value);

/* A server has a working directory of its own. */
cJSON *absolute_path(const char *path);
