/* A profile as a web page that needs no other file. The page itself is flame_graph.html. */
#pragma once

#include "cli/profile.h"

void flame_graph_print(const struct profile *profile, const char *title, const char *subtitle,
                       FILE *out);
