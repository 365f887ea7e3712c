/* Opening and reading files whose paths and contents someone else controls. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Stands for our own root directory wherever a root descriptor is asked for. */
enum {
    FILE_OUR_ROOT = -1
};

/* Tells one file, and one version of it, from every other. Comparable with memcmp. */
struct file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t modified_ns;
};

bool file_identify(int descriptor, struct file_identity *identity);

/* Opens a regular file to read. Anything else, such as a FIFO or a device, fails with EINVAL
 * without being opened. With a `root`, the path and every link in it are resolved as if that
 * directory were "/". Returns -1 with errno set on failure. */
int file_open_regular(int root, const char *path);

/* Replaces `contents` with the whole of a file under `directory`. False with errno set. */
bool file_read_at(int directory, const char *path, GString *contents);

/* Writes all of `data`. False with errno set. */
bool file_write_all(int descriptor, const void *data, size_t size);
