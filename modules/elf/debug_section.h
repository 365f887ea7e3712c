/* The contents of .debug_ sections, whether they are stored plain, with zlib (SHF_COMPRESSED or
 * .zdebug_) or with zstd. */
#pragma once

#include "modules/elf/elf_image.h"

#define MAX_INFLATED_SIZE (UINT64_C(4) << 30)

struct section_contents {
    struct bytes bytes;
    uint8_t *inflated; /* What `bytes` views if we own it; otherwise it views the image. */
};

/* `name` is what follows ".debug_". NULL if the image has no such section with contents. */
const struct elf_section *debug_section_find(const struct elf_image *image, const char *name);

static inline bool debug_section_is_packed(const struct elf_section *section) {
    return (section->flags & SHF_COMPRESSED) || section->name[1] == 'z';
}

/* A section that is absent gives no bytes, and is no failure. */
bool section_contents_init(struct section_contents *contents, const struct elf_image *image,
                           const char *name, struct error *error);
void section_contents_deinit(struct section_contents *contents);

/* Copies the bytes if need be, so that they no longer depend on the image. */
void section_contents_detach(struct section_contents *contents);

static inline size_t section_contents_heap_size(const struct section_contents *contents) {
    return contents->inflated ? contents->bytes.size : 0;
}

/* The image inside .gnu_debugdata (MiniDebugInfo), which the image must have. */
struct elf_image *mini_debug_image_create(const struct elf_image *image, struct error *error);
