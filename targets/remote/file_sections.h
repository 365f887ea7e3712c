/* The parts of a module's file that are never loaded, read through the stub's vFile: the section
 * headers, the symbol table and .debug_frame. They turn an image from memory into one that names
 * every function. */
#pragma once

#include "modules/elf/elf_image.h"
#include "targets/remote/stub.h"

enum {
    MAX_FILE_SECTIONS_SIZE = 128 << 20 /* For each module. */
};

struct file_sections;

/* Queues the reading, which takes up to five flights. `headers` is the module's first page in
 * memory, and must outlive the result. A file that starts with other bytes is not used. What is
 * read comes out of `room`, and what does not fit is left. */
struct file_sections *file_sections_ask(struct stub *stub, const char *path,
                                        const struct elf_image *headers, uint64_t *room);
void file_sections_destroy(struct file_sections *sections);

/* After the flush: whether another try might get more. */
bool file_sections_fell_short(const struct file_sections *sections);

/* After the flush: whether some were left for being past MAX_FILE_SECTIONS_SIZE. */
bool file_sections_are_over_limit(const struct file_sections *sections);

/* After the flush. Takes over `image`, and returns it with the sections, if they could be had. */
struct elf_image *file_sections_graft(const struct file_sections *sections,
                                      struct elf_image *image);
