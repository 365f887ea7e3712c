/* An ELF file's headers and bytes. An image never changes, so any thread may read it.
 *
 * An ELF address is an address as the file numbers it; a runtime address is that plus the load
 * bias. */
#pragma once

#include "support/arena.h"
#include "support/error.h"
#include "support/file.h"
#include "support/mapped_file.h"

#include <elf.h>

/* What the kernel puts after the path of a mapped file that has been deleted. */
#define DELETED_MARK " (deleted)"

struct elf_segment {
    uint32_t type;
    uint32_t flags;
    uint64_t file_offset;
    uint64_t file_size;
    uint64_t elf_address;
    uint64_t memory_size;
};

struct elf_section {
    const char *name;
    uint32_t type;
    uint32_t link;
    uint64_t flags;
    uint64_t elf_address;
    uint64_t size;
    struct bytes bytes; /* As stored, so maybe compressed. None if the file lacks them. */
};

struct elf_image {
    struct bytes bytes;
    struct data_format format;
    uint16_t machine;
    uint16_t type;
    uint64_t entry_address;
    struct elf_segment *segments;
    size_t segment_count;
    struct elf_section *sections;
    size_t section_count;
    struct bytes build_id;     /* A copy. */
    uint64_t build_id_address; /* Its ELF address; 0 if it is not loaded. */
    struct file_identity identity;
    struct mapped_file *file; /* NULL if the bytes are on the heap. */
    struct bytes build_id_in_file;
    struct bytes header; /* A copy. */
    struct arena arena;
};

/* Maps a file. The descriptor may be closed afterwards. */
struct elf_image *elf_image_create(int descriptor, struct error *error);

/* Takes over `data`, which is from g_malloc, even on failure. */
struct elf_image *elf_image_create_from_bytes(uint8_t *data, size_t size, struct error *error);

/* NULL is allowed. */
void elf_image_destroy(struct elf_image *image);

/* False once the file is seen to have been cut short or overwritten in place. */
bool elf_image_is_intact(const struct elf_image *image);

/* Whether the file has lost its last name, so that the image may be all that keeps it on disk. */
bool elf_image_file_is_deleted(const struct elf_image *image);

size_t elf_image_heap_size(const struct elf_image *image);

/* Each gives the first match, or NULL. */
const struct elf_section *elf_image_section(const struct elf_image *image, const char *name);
const struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type);
const struct elf_section *elf_image_code_section(const struct elf_image *image,
                                                 uint64_t elf_address);
const struct elf_segment *elf_image_segment_of_type(const struct elf_image *image, uint32_t type);
const struct elf_segment *elf_image_segment_at(const struct elf_image *image, uint64_t elf_address);

/* The file's bytes from an address to the end of its segment. */
struct bytes elf_image_view(const struct elf_image *image, uint64_t elf_address);

bool elf_image_is_code(const struct elf_image *image, uint64_t elf_address);

/* False for an object file. */
bool elf_image_is_loadable(const struct elf_image *image);

/* Of a loadable image whose ELF header is at a runtime address. */
uint64_t elf_image_load_bias(const struct elf_image *image, uint64_t header_address);

/* The ELF addresses that the loaded segments span. */
void elf_image_extent(const struct elf_image *image, uint64_t *start, uint64_t *end);

/* The value of a DT_ entry, or 0. */
uint64_t elf_image_dynamic(const struct elf_image *image, uint64_t tag);
