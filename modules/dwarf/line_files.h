/* The directory and file lists in a line table's header. For line_table.c alone.
 * line_files.c also has line_table_path, which joins them. */
#pragma once

#include "modules/dwarf/line_table.h"

/* `cursor` is at the lists. It is failed if they are damaged. */
void line_files_read(struct line_table *table, struct cursor *cursor, size_t offset_size,
                     const struct line_source *source);
