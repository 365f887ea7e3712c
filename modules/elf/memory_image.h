/* Rebuilds an ELF image from what a target has loaded, for when no file can be had. It has the
 * code, the unwind tables and the dynamic symbols. Only the vDSO keeps its section headers. */
#pragma once

#include "modules/elf/elf_image.h"
#include "support/reader.h"

enum {
    MAX_MEMORY_IMAGE_SIZE = 1 << 30
};

/* The ELF header is at `runtime_address`, in a mapping of `mapped_size` bytes. An image that is too
 * large fails with ERROR_LIMIT. */
struct elf_image *memory_image_create(struct reader *memory, uint64_t runtime_address,
                                      uint64_t mapped_size, struct error *error);

/* Whether a segment is among those that are copied. */
bool memory_image_needs(const struct elf_image *headers, const struct elf_segment *segment);

/* The size of the copy that these headers call for; UINT64_MAX if it is absurd. */
uint64_t memory_image_size(const struct elf_image *headers);
