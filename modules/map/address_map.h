/* Which code is where in one target. Not thread-safe.
 *
 * The map is kept between requests, and a mapping is checked against the target when a request
 * first uses it. The whole list is read again only when that check fails or cannot be made, or when
 * an address is in no known code. So the cost follows the modules used, not the number of mappings.
 */
#pragma once

#include "modules/map/jit_code.h"
#include "modules/map/mapping.h"

struct address_map;

/* The source and the cache must outlive the map. */
struct address_map *address_map_create(struct map_source *source, struct module_cache *cache);
void address_map_destroy(struct address_map *map);

/* Ends a request. Every mapping, row and name that the map has handed out becomes invalid. */
void address_map_finish_request(struct address_map *map);

/* Reads the list now, unless this request just has. False if the target could not give it. */
bool address_map_load(struct address_map *map);

/* Has mappings checked again on their next use, because the target has run since. */
void address_map_expire(struct address_map *map);

/* These note a change if a thread that is still points into a library that has gone. A later check
 * could find the library back. Begin anew for each thread; false means that there is no need. */
bool address_map_begin_checks(struct address_map *map);
void address_map_check_pointer(struct address_map *map, uint64_t runtime_address);

/* Of the answers of `address_map_find` that a moment earlier could have been different. */
struct address_map_counts {
    uint64_t unloadable_checks;
    uint64_t misses;
};
struct address_map_counts address_map_counts(const struct address_map *map);

/* Notes a change if a library that this request has used has gone since it was checked. */
void address_map_check_used(struct address_map *map);

/* Whether modules have lately been seen to come or go. */
bool address_map_is_changing(const struct address_map *map);

/* The code at an address, with its module pinned if it has one. NULL if it is not code. */
struct mapping *address_map_find(struct address_map *map, uint64_t runtime_address);

/* Whether this request has found the mapping at an address. */
bool address_map_is_using(const struct address_map *map, uint64_t runtime_address);

/* The row from the tables of the mapping's module, or NULL. */
const struct cfi_row *address_map_table_row(struct address_map *map, struct mapping *mapping,
                                            uint64_t runtime_address);

/* Reads the target as it is now, for code and pointers to code. Stacks are read elsewhere. */
struct reader *address_map_memory(const struct address_map *map);

struct jit_code *address_map_jit_code(struct address_map *map);

/* Finds the debug files of the mappings that this request has used, waiting a short time for
 * downloads, and sets each one's `names_version`. Call it between finding and naming. */
void address_map_prepare_names(struct address_map *map, enum symbol_level level);

struct source_frames address_map_names(struct address_map *map, const struct mapping *mapping,
                                       uint64_t runtime_address, enum symbol_level level);

/* Adds messages, from g_malloc, on the modules and the perf map that limits have kept from this
 * request. */
void address_map_warn(const struct address_map *map, GPtrArray *warnings);

/* Calls `visit` with the first mapping of each loaded module, in order. Mappings found earlier
 * in the request become invalid. */
typedef void module_visitor(void *context, const struct mapping *mapping,
                            const struct module_report *report);
void address_map_visit_modules(struct address_map *map, module_visitor *visit, void *context);
