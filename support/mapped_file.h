/* A read-only mapping of a file that may be cut short at any moment, as `cp` over a library does.
 * Touching the lost part reads zeros instead of raising SIGBUS. Thread-safe. */
#pragma once

#include "support/cursor.h"

struct mapped_file;

/* The descriptor may be closed afterwards. Returns NULL with errno set on failure. */
struct mapped_file *mapped_file_create(int descriptor, size_t size);
void mapped_file_destroy(struct mapped_file *file);

struct bytes mapped_file_bytes(const struct mapped_file *file);

/* Whether a read has met the lost part, so that what was parsed from the file may be wrong. */
bool mapped_file_was_cut(const struct mapped_file *file);

/* Whether the file has lost its name, so that the mapping may be all that keeps its disk space. */
bool mapped_file_is_deleted(const struct mapped_file *file);
