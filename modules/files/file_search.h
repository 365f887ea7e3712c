/* Where to look for one target's files, and the means to try a path in each of those places. */
#pragma once

#include "modules/elf/elf_image.h"

#define DEBUG_ROOT "/usr/lib/debug"

struct file_search {
    int target_root;          /* A directory descriptor, or FILE_OUR_ROOT. */
    int sysroot;              /* Likewise. */
    const char *root_prefix;  /* How a chroot's directory shows in the target's paths, or NULL. */
    const char *executable;   /* A copy of the program that the user named, or NULL. */
    char **debug_directories; /* NULL-terminated, or NULL. */
    struct debug_fetcher *fetcher; /* NULL if nothing may be downloaded. */
    int64_t wait_until;            /* For downloads, in g_get_monotonic_time's terms. */
};

enum {
    FILE_SEARCH_ROOTS = 3
};

/* Opens `path` under the target's root, the sysroot or our root, for `root_index` 0, 1 and 2.
 * Returns -1 if it is not a regular file there, or if that root is the same as a later one. */
int file_search_open(const struct file_search *search, size_t root_index, const char *path);

/* Tells a root directory from others, and from itself in another mount namespace. All zero for
 * FILE_OUR_ROOT. Comparable with memcmp. */
struct root_identity {
    uint64_t mount;
    uint64_t inode;
};

struct root_identity root_identify(int root);

/* Appends bytes that are the same for two searches only if they look in the same places. */
void file_search_append_key(const struct file_search *search, GByteArray *key);

struct found_file {
    struct elf_image *image; /* NULL if none was found. */
    char *path;
};

void found_file_deinit(struct found_file *file);

/* Whether the file has been written to in place, so that its image can no longer be trusted. One
 * that was deleted or replaced is as good as ever. */
bool found_file_was_overwritten(const struct found_file *file, const struct file_search *search);

/* A search for one ELF file. Once it is found, further tries do nothing. */
struct file_hunt {
    const struct file_search *search;
    bool (*accept)(struct file_hunt *hunt, const struct elf_image *image, const char *path);
    struct found_file found; /* The caller takes it over. */
};

/* Tries a path that the user gave, or one under our own root. */
__attribute__((format(printf, 2, 3))) void hunt_try(struct file_hunt *hunt, const char *format,
                                                    ...);

/* Tries a path as the target would see it, under every root. */
__attribute__((format(printf, 2, 3))) void hunt_try_roots(struct file_hunt *hunt,
                                                          const char *format, ...);

/* Tries `name` in each of the user's debug directories. */
void hunt_try_debug_directories(struct file_hunt *hunt, const char *name);

/* Tries the .build-id directory of each debug directory, and of each root's DEBUG_ROOT. */
void hunt_try_build_id(struct file_hunt *hunt, struct bytes build_id);

/* Tries debuginfod, if the search has a fetcher. `path` is for showing progress. Returns NULL, or
 * why there is no download, which the caller frees. */
char *hunt_try_download(struct file_hunt *hunt, struct bytes build_id, const char *path);
