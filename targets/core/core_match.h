/* Whether a file is the one that a dead process had loaded. The build-id settles it, but a core may
 * lack that: the file has none, the core is cut short, or qemu left out the page with the headers.
 * Then whatever the core does hold of the module must agree. */
#pragma once

#include "targets/core/core_file.h"
#include "targets/loaded_module.h"

struct core_match {
    const char *objection; /* Why it is not that file, or NULL. */
    enum core_evidence {
        EVIDENCE_LAYOUT,  /* The core has none of its bytes. */
        EVIDENCE_PARTIAL, /* Another build that differs only within its code would pass too. */
        EVIDENCE_PROOF,
    } evidence;
};

struct core_match core_match(struct core_file *file, const struct loaded_module *module,
                             const struct elf_image *image);
