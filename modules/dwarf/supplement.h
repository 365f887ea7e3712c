/* Finds the file into which dwz moved the DWARF that several modules share. */
#pragma once

#include "modules/files/file_search.h"

/* The path in .gnu_debugaltlink or .debug_sup, or NULL if the image needs no supplement. */
const char *supplement_name(const struct elf_image *image);

/* `image` holds the DWARF, is at `path`, and must need a supplement. Only one that matches is ever
 * returned. */
struct found_file supplement_find(const struct elf_image *image, const char *path,
                                  const struct file_search *search);
