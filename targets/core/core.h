/* A dead process, in a core file from the kernel, gcore or qemu-user. */
#pragma once

#include "targets/target.h"

/* A one-off target fails its check once opening the path again could give a different answer. */
struct target *core_target_create(const char *path, bool is_one_off,
                                  const struct target_options *options, struct error *error);
