/* A process's loaded modules, and the regions that they give to an address map. */
#pragma once

#include "targets/loaded_module.h"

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

/* How many more bytes may be copied from the process's memory, for modules that have no file. */
uint64_t module_list_copy_room(const GPtrArray *modules);

/* Takes a module's copy out of `room`. If it does not fit, the module's faults say so. */
bool module_list_take_room(uint64_t *room, struct loaded_module *module, uint64_t size);

/* Appends the faults of the modules that may matter to this request, from g_malloc. */
void module_list_warn(const GPtrArray *modules, const struct address_map *addresses,
                      GPtrArray *warnings);
