/* Where a process's modules are, going by what the kernel and the dynamic loader left in it. For
 * the targets that have no /proc to ask. */
#pragma once

#include "modules/map/mapping.h"
#include "support/address_table.h"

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

struct sightings {
    GArray *list; /* Of struct sighting. */
    struct address_table addresses;
    bool is_cut; /* There were more than the limit. */
};

/* The list starts with the program and the vDSO. */
void sightings_init(struct sightings *sightings, const struct loader *loader,
                    const char *program_path);
void sightings_deinit(struct sightings *sightings);
#define SCOPED_SIGHTINGS __attribute__((cleanup(sightings_deinit))) struct sightings

static inline const struct sighting *sightings_at(const struct sightings *sightings, size_t index) {
    return &g_array_index(sightings->list, struct sighting, index);
}

/* Adds a fault if the list is cut. */
void sightings_report(const struct sightings *sightings, struct faults *faults);

/* Takes over `path`. The first role that is seen for an address stands. */
void sightings_add(struct sightings *sightings, uint64_t header_address, char *path,
                   enum module_role role);

/* Adds the libraries in the loader's own list. */
void sightings_add_link_maps(struct sightings *sightings, const struct loader *loader);

/* Adds the loader itself, since a program that has only just been launched has no list yet. */
void sightings_add_loader(struct sightings *sightings, const struct loader *loader);

/* Adds the files that have code among `regions`, which are as in a maps file. */
void sightings_add_mapped_files(struct sightings *sightings, const GArray *regions);
