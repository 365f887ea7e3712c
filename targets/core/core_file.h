/* A core file's headers, and the memory that it holds. Bytes are read when they are asked for, and
 * never mapped, so the file may be of any size, and may shrink. */
#pragma once

#include "modules/elf/elf_image.h"
#include "support/range_index.h"
#include "support/reader.h"

enum {
    CORE_BLOCK_SIZE = 4096,
    CORE_BLOCKS = 16,
};

struct core_file {
    struct reader memory;
    int descriptor;
    struct file_identity identity; /* When it was opened. */
    struct data_format format;
    uint16_t machine;
    GArray *segments;        /* Of struct elf_segment. */
    struct range_index load; /* From addresses to indexes in `segments`. */
    uint64_t whole_size;     /* What the headers call for. */
    uint64_t first_lost;     /* The lowest address that lies past the file's end, or UINT64_MAX. */
    struct core_block {
        uint64_t file_offset;
        size_t size;
        uint8_t data[CORE_BLOCK_SIZE];
    } blocks[CORE_BLOCKS];
};

/* `file` must be zeroed. Close it on failure too; closing one that was never opened does nothing.
 */
bool core_file_open(struct core_file *file, const char *path, struct error *error);
void core_file_close(struct core_file *file);

/* Each returns how many bytes from the start of the range are there. */
size_t core_file_read(struct core_file *file, uint64_t file_offset, void *out, size_t size);
size_t core_file_read_memory(struct core_file *file, uint64_t runtime_address, void *out,
                             size_t size);

/* The mapping at an address, whether or not its bytes were saved; or NULL. */
const struct elf_segment *core_file_segment_at(const struct core_file *file,
                                               uint64_t runtime_address);

/* Whether a whole range was saved, and is still there. */
bool core_file_holds(const struct core_file *file, uint64_t runtime_address, uint64_t size);
