/* A libdw handle over sections that we have loaded ourselves.
 *
 * libdw is shown an ELF file made up of those sections alone. So only what naming needs is
 * inflated, zstd works with any libelf, and libdw never opens a path that a target chose. */
#pragma once

#include "modules/elf/debug_section.h"

#include <elfutils/libdw.h>

enum dwarf_section {
    DWARF_INFO,
    DWARF_ABBREV,
    DWARF_STR,
    DWARF_STR_OFFSETS,
    DWARF_RNGLISTS,
    DWARF_RANGES,
    DWARF_ADDR,
    DWARF_LINE,
    DWARF_LINE_STR,
    DWARF_ARANGES,
    DWARF_SECTION_COUNT,
};

struct dwarf_file {
    struct section_contents sections[DWARF_SECTION_COUNT];
    struct data_format format;
    struct shell *shell; /* The bytes of `elf`. */
    Elf *elf;
    Dwarf *dwarf;
};

/* Fills a zeroed `file` with the image's sections, whose names end in `suffix`. On failure the
 * sound sections are still loaded. */
bool dwarf_file_load(struct dwarf_file *file, const struct elf_image *image, const char *suffix,
                     struct error *error);

/* Makes `file->dwarf` from the sections as they now stand. */
bool dwarf_file_open(struct dwarf_file *file, struct error *error);

/* Opens the file afresh with another .debug_info, which is from g_malloc and is taken over. All
 * that was read through the old handle becomes invalid. */
bool dwarf_file_replace_units(struct dwarf_file *file, uint8_t *units, size_t size);

void dwarf_file_deinit(struct dwarf_file *file);
size_t dwarf_file_size(const struct dwarf_file *file);

/* A section of the file that holds a DIE. */
struct cursor die_section_at(Dwarf_Die *die, enum dwarf_section section, uint64_t offset);

/* A DIE's own attribute, or 0 or NULL. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
const char *die_string(Dwarf_Die *die, unsigned attribute);
