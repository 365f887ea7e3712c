/* Finds a module's separate debug file. Only a file that matches is ever returned. */
#pragma once

#include "modules/files/faults.h"
#include "modules/files/file_search.h"

/* What earlier searches for one module turned down, so that a repeat is cheap. Zero-initialize. */
struct debug_history {
    struct file_identity refused[MAX_FAULTS];
    size_t refused_count;
    struct faults faults;
    char *download_fault; /* Why the last try of debuginfod gave nothing. */
};

void debug_history_deinit(struct debug_history *history);

/* Adds the reasons why no debug file was found. */
void debug_history_report(const struct debug_history *history, struct faults *faults);

/* Keeps later searches from returning `image`'s file again, until it changes. */
void debug_history_refuse(struct debug_history *history, const struct elf_image *image);

/* Looks by build-id, then by .gnu_debuglink, then for an unstripped copy, then on debuginfod.
 * `path` is the module's, as the target sees it. Unless it `needs_dwarf`, symbols or unwind tables
 * are enough. */
struct found_file debug_file_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search, struct debug_history *history,
                                  bool needs_dwarf);
