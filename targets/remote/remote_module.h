/* One module of a remote process, and the search for its image: a local file with its build-id, a
 * copy that was fetched earlier, or else a new copy. */
#pragma once

#include "modules/mapping.h"
#include "targets/remote/page_cache.h"

struct remote_module {
    uint64_t header_address;
    uint64_t load_bias;
    char *path;
    struct elf_image *headers; /* Its first page, as last seen in the target. */
    uint64_t serial;           /* Tells it from all others that the target has had. */
    bool is_program;
    bool is_wanted;
    bool was_sought;
    struct module_handle *handle; /* NULL until it is sought, or if there is no image. */
};

void remote_module_destroy(struct remote_module *module);

/* Seeks those of `modules` that are wanted, and have not been sought. All that must be fetched
 * share their flights. */
void remote_modules_seek(GPtrArray *modules, struct page_cache *memory, struct module_cache *cache,
                         const struct file_search *search);
