/* An ELF file as a target with no threads, loaded where its own addresses say. It lets the methods
 * that name addresses work on a file as they do on a process. */
#pragma once

#include "targets/target.h"

struct target *file_target_create(const char *path, const struct target_options *options,
                                  struct error *error);
