/* The modules of all targets, within a memory limit. Thread-safe.
 *
 * A module takes in the debug files that it finds, so targets share one only if they search the
 * same places. Otherwise one container could supply the names and unwind tables of another's libc.
 *
 * A *handle* keeps a module's image, which is cheap, for as long as a target maps it. A *pin* keeps
 * its tables and names too, for the length of one request. Past the limit, the unpinned module that
 * was used longest ago loses its DWARF, which is most of its size, but keeps the names that it has
 * found. At its next turn it loses the rest, and goes altogether if it has no handle either.
 * Whatever the limit, new modules push out those that have no handle and whose files are deleted.
 */
#pragma once

#include "modules/module.h"

#define MODULE_CACHE_DEFAULT_LIMIT ((size_t)512 << 20)

struct module_cache;
struct module_handle;

struct module_cache_stats {
    size_t module_count;
    size_t size;
    size_t limit;
    uint64_t module_hits;
    uint64_t module_misses;
    uint64_t evictions;
    struct module_counters counters;
};

struct module_cache *module_cache_create(size_t limit, plt_decoder *decode_plt);

/* Every handle must have been released. */
void module_cache_destroy(struct module_cache *cache);

/* Drops the modules that have no handle and whose files have been deleted, as by a rebuild. Their
 * disk space, which the limit does not count, is then free. */
void module_cache_drop_deleted(struct module_cache *cache);

/* The descriptor may be closed afterwards. */
struct module_handle *module_cache_open(struct module_cache *cache, int descriptor,
                                        const struct file_search *search, struct error *error);

/* Takes over an image that was copied from a target. Equal copies become one module. */
struct module_handle *module_cache_add(struct module_cache *cache, struct elf_image *image,
                                       const struct file_search *search);

/* For copies that are costly to make: the caller names one, and can later ask for it by that name.
 * The search gives NULL if it is not there. */
struct module_handle *module_cache_add_named(struct module_cache *cache, const char *name,
                                             struct elf_image *image,
                                             const struct file_search *search);
struct module_handle *module_cache_find_named(struct module_cache *cache, const char *name,
                                              const struct file_search *search);

/* Another handle on the same module, to be released like the first. */
struct module_handle *module_handle_share(struct module_handle *handle);
void module_handle_release(struct module_handle *handle);
const struct elf_image *module_handle_image(const struct module_handle *handle);

struct module *module_pin(struct module_handle *handle);
void module_unpin(struct module_handle *handle);

/* Counts memory that a target keeps for itself, which modules then make way for. `charged_size` is
 * the caller's account, and starts at 0. False, with the account cleared, if all such memory would
 * be past the limit. */
bool module_cache_charge(struct module_cache *cache, size_t *charged_size, size_t size);

struct module_cache_stats module_cache_stats(struct module_cache *cache);
