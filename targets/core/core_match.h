/* Whether a file is the one that a dead process had loaded. The build-id settles it, but a core may
 * lack that: the file has none, the core is cut short, or qemu left out the page with the headers.
 * Then whatever the core does hold of the module must agree. */
#pragma once

#include "targets/core/core_file.h"
#include "targets/loaded_module.h"

struct core_match {
    const char *objection; /* Why it is not that file, or NULL. */
    /* The core has none of its bytes; or it lacks its code, and the file is the newer. */
    bool is_unchecked;
};

struct core_match core_match(struct core_file *file, const struct loaded_module *module,
                             const struct elf_image *image);
