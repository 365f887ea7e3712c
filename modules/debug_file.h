/* Finds a module's separate debug file, and the supplement that dwz made for it. Only a file that
 * matches is ever returned. */
#pragma once

#include "modules/faults.h"
#include "modules/file_search.h"

struct found_file {
    struct elf_image *image; /* NULL if none was found. */
    char *path;
};

void found_file_deinit(struct found_file *file);

/* What earlier searches for one module turned down, so that a repeat is cheap. Zero-initialize. */
struct debug_history {
    struct file_identity refused[MAX_FAULTS];
    size_t refused_count;
    struct faults faults;
};

/* Keeps later searches from returning `image`'s file again, until it changes. */
void debug_history_refuse(struct debug_history *history, const struct elf_image *image);

/* Looks by build-id, then by .gnu_debuglink, then for an unstripped copy, then on debuginfod.
 * `path` is the module's, as the target sees it. */
struct found_file debug_file_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search, struct debug_history *history);

/* The path in .gnu_debugaltlink, or NULL if the image needs no supplement. */
const char *debug_supplement_name(const struct elf_image *image);

/* `image` holds the DWARF, is at `path`, and must need a supplement. */
struct found_file debug_supplement_find(const struct elf_image *image, const char *path,
                                        const struct file_search *search);
