/* A module that a loader has put in a remote or dead process, the search for its file, and the
 * regions that a list of such modules gives to an address map. */
#pragma once

#include "modules/map/address_map.h"
#include "targets/loader.h"

struct loaded_module {
    uint64_t header_address;
    uint64_t load_bias;
    char *path;
    struct elf_image *headers; /* Its first page. In a remote, it is never NULL. */
    uint64_t serial;           /* Tells it from all others that the target has had. */
    bool is_program;
    bool is_deleted;
    bool is_wanted;
    bool was_sought;
    struct module_handle *handle; /* NULL until it is sought, or if there is no image. */
    struct faults faults;         /* What the search has to say. */
};

/* Reads the headers, if they are there. `program` may be NULL; it names the loader. */
struct loaded_module *loaded_module_create(const struct sighting *sighting, struct reader *memory,
                                           const struct loaded_module *program);
void loaded_module_destroy(struct loaded_module *module);

/* The read-only segment whose pages hold an address, or NULL. */
const struct elf_segment *loaded_module_constant_segment(const struct loaded_module *module,
                                                         uint64_t runtime_address);

/* Reads such a page from the module's image, and no further, as the target may have the next. */
size_t loaded_module_read(const struct loaded_module *module, uint64_t runtime_address, void *out,
                          size_t size);

/* Whether this request has found any of its code. */
bool loaded_module_is_used(const struct loaded_module *module, const struct address_map *addresses);

/* An image of the first page, or NULL. */
struct elf_image *image_copy_headers(const struct elf_image *image);

/* A debug file has the build-id and the headers of its module, but not the code. */
bool image_is_debug_file(const struct elf_image *image);

/* A search for a module's file, which sets its handle. From then on, tries do nothing. */
struct module_hunt {
    struct loaded_module *module;
    struct module_cache *cache;
    const struct file_search *search;
    /* `root` is one to open `path` under: the sysroot, or FILE_OUR_ROOT. */
    bool (*accept)(struct module_hunt *hunt, const struct elf_image *image, int root,
                   const char *path);
};

void module_hunt_try(struct module_hunt *hunt, int root, const char *path);

/* Tries the user's executable, the sysroot, the path itself and the debug directories. */
void module_hunt_try_usual_places(struct module_hunt *hunt);

/* An empty array that destroys its modules. The rest need it sorted. */
GPtrArray *module_list_create(void);
void module_list_sort(GPtrArray *modules);

/* The last module whose header is not above the address, or NULL. */
struct loaded_module *module_list_near(const GPtrArray *modules, uint64_t runtime_address);

/* The module whose code `region` is, or NULL. */
struct loaded_module *module_list_owner(const GPtrArray *modules, const struct region *region);

/* Fills `regions` with the modules' code segments, and with the code in `mapped` that overlaps none
 * of those. `mapped` is in order of address, and may be NULL. */
void module_list_regions(const GPtrArray *modules, const GArray *mapped, GArray *regions);

/* Appends the faults of the modules that may matter to this request, from g_malloc. */
void module_list_warn(const GPtrArray *modules, const struct address_map *addresses,
                      GPtrArray *warnings);
