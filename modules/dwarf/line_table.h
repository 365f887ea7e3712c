/* One unit's DWARF line table, versions 2 to 5. Not thread-safe.
 *
 * This part of DWARF is decoded here and not by libdw, which merges all sequences by address. The
 * rows of a discarded function, left at address 0, then mix with those of live code. */
#pragma once

#include "modules/dwarf/dwarf_file.h"
#include "modules/dwarf/line_program.h"
#include "modules/symbols/source_frame.h"
#include "support/range_index.h"

/* Where a table and its strings are. All of it must outlive the table. */
struct line_source {
    const struct dwarf_file *file;
    const struct dwarf_file *supplement; /* The dwz file. */
    const struct elf_image *image;       /* Says which addresses are code. */
    uint64_t offset;
    const char *compilation_directory; /* May be NULL. */
    struct arena *strings;             /* Where paths are kept. */
};

struct line_file {
    const char *name;
    uint64_t directory;
    const char *path; /* Joined on first use. */
};

struct line_table {
    unsigned version;
    const char *compilation_directory;
    GArray *directories; /* Of struct line_file, as is `files`. */
    GArray *files;
    struct arena *strings;
    struct line_program program;
    GArray *marks; /* Every few rows. A look-up runs the program on from the nearest. */
    struct range_index sequences; /* To the first mark's index << 32 | the index past the last. */
};

/* False if the table is damaged. What came before the damage can still be used. */
bool line_table_init(struct line_table *table, const struct line_source *source);
void line_table_deinit(struct line_table *table);

/* Sets the frame's file, line and column, if the address has any. */
void line_table_find(struct line_table *table, uint64_t elf_address, struct source_frame *frame);

/* The path of a file, joined to its directories, or NULL. */
const char *line_table_path(struct line_table *table, uint64_t file_number);

size_t line_table_size(const struct line_table *table);
