/* Finds the function that a PLT stub leads to. */
#pragma once

#include "modules/elf/elf_image.h"

/* Supplied by the architecture: the ELF address of the GOT slot that the stub around `elf_address`
 * jumps through, or 0. `section` is one of the image's PLT sections. */
typedef uint64_t plt_decoder(const struct elf_image *image, const struct elf_section *section,
                             uint64_t elf_address);

struct plt_target {
    const char *name;            /* Points into the image. NULL for an ifunc of the image's own. */
    uint64_t resolver_address;   /* That ifunc's ELF address. */
    uint64_t definition_address; /* Of the image's own function of that name, or 0. */
};

bool plt_find_target(const struct elf_image *image, plt_decoder *decoder, uint64_t elf_address,
                     struct plt_target *target);

/* The same for a GOT slot, which code built with -fno-plt calls through. */
bool plt_find_slot_target(const struct elf_image *image, uint64_t slot_address,
                          struct plt_target *target);
