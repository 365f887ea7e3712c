/* The search for the image of a remote process's module: a local file with its build-id, a
 * copy that was fetched earlier, or else a new copy. */
#pragma once

#include "targets/module_list.h"
#include "targets/remote/page_cache.h"

/* Seeks those of `modules` that are wanted, and have not been sought. All that must be fetched
 * share their flights. */
void remote_modules_seek(GPtrArray *modules, struct page_cache *memory, struct module_cache *cache,
                         const struct file_search *search);
