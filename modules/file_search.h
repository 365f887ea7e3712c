/* Where to look for one target's files, and the means to try a path in each of those places. */
#pragma once

#include "modules/elf_image.h"

struct file_search {
    int target_root; /* A directory descriptor, or FILE_OUR_ROOT. */
    const char
        *root_prefix;       /* How a chroot's own directory shows in the target's paths, or NULL. */
    int sysroot;            /* Likewise. */
    const char *executable; /* A copy of the program that the user named, or NULL. */
    char **debug_directories;      /* NULL-terminated, or NULL. */
    struct debug_fetcher *fetcher; /* NULL if nothing may be downloaded. */
    int64_t wait_until;            /* For downloads, in g_get_monotonic_time's terms. */
};

enum {
    FILE_SEARCH_ROOTS = 3
};

/* Opens `path` under the target's root, the sysroot or our root, for `root_index` 0, 1 and 2.
 * Returns -1 if it is not a regular file there, or if that root is the same as a later one. */
int file_search_open(const struct file_search *search, size_t root_index, const char *path);

/* A search for one ELF file. Once it is found, further tries do nothing. */
struct file_hunt {
    const struct file_search *search;
    bool (*accept)(struct file_hunt *hunt, const struct elf_image *image, const char *path);
    struct elf_image *image; /* The caller takes over these two. */
    char *path;
};

/* Tries a path that the user gave, or one under our own root. */
__attribute__((format(printf, 2, 3))) void hunt_try(struct file_hunt *hunt, const char *format,
                                                    ...);

/* Tries a path as the target would see it, under every root. */
__attribute__((format(printf, 2, 3))) void hunt_try_roots(struct file_hunt *hunt,
                                                          const char *format, ...);

/* Tries `name` in each of the user's debug directories. */
void hunt_try_debug_directories(struct file_hunt *hunt, const char *name);
