/* Where a process's modules are, going by what the kernel and the dynamic loader left in it. For
 * the targets that have no /proc to ask. */
#pragma once

#include "modules/map/mapping.h"

#define DELETED_MARK " (deleted)"
#define VDSO_PATH "[vdso]"

enum {
    HEADER_PAGE_SIZE = 4096
};

struct loader {
    struct reader *memory;
    struct data_format format;
    struct bytes auxv;
};

/* The value of an AT_ entry, or 0. */
uint64_t loader_auxv_value(const struct loader *loader, uint64_t type);

/* Where the program's ELF header is, or 0. */
uint64_t loader_program_address(const struct loader *loader);

/* The path that was given to exec, so maybe a relative one; or "". Free it with g_free. */
char *loader_program_path(const struct loader *loader);

/* The ELF and program headers in the page at an address, or NULL. Sets the load bias. */
struct elf_image *loader_read_headers(struct reader *memory, uint64_t header_address,
                                      uint64_t *load_bias);

/* The bias of an image whose header is at an address. False if it has nothing to load. */
bool loader_find_bias(const struct elf_image *image, uint64_t header_address, uint64_t *load_bias);

struct sighting {
    uint64_t header_address;
    char *path; /* As the target sees it. "" if it is not known. */
    enum module_role {
        ROLE_PROGRAM,
        ROLE_LIBRARY,
        ROLE_LOADER,
        ROLE_VDSO,
    } role;
};

/* An array of struct sighting that starts with the program and the vDSO. */
GArray *sightings_create(const struct loader *loader, const char *program_path);

/* Takes over `path`. The first role that is seen for an address stands. */
void sightings_add(GArray *sightings, uint64_t header_address, char *path, enum module_role role);

/* Adds the libraries in the loader's own list. */
void sightings_add_link_maps(GArray *sightings, const struct loader *loader);

/* Adds the loader itself, since a program that has only just been launched has no list yet. */
void sightings_add_loader(GArray *sightings, const struct loader *loader);

/* Adds the files that have code among `regions`, which are as in a maps file. */
void sightings_add_mapped_files(GArray *sightings, const GArray *regions);
