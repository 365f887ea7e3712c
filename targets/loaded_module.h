/* A module that a loader has put in a process that has no /proc to ask: a remote one, a dead one,
 * or one that the caller describes. */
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
    bool is_wanted; /* Its bytes are to be fetched, or asked of the caller. */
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

/* Takes its headers from its file, in place of any from memory. */
void loaded_module_copy_headers(struct loaded_module *module);

/* Takes over a copy from memory, for a module with no file. If that is NULL, the headers alone
 * still give frames a module and an offset, and lead to a debug file. */
void loaded_module_adopt(struct loaded_module *module, struct elf_image *copy,
                         struct module_cache *cache, const struct file_search *search);
