/* A module's DWARF: files, lines and inlined calls by address. Each unit is indexed when an address
 * first falls in it. Damage costs only the names that it held, and is recorded as a fault. Not
 * thread-safe. */
#pragma once

#include "modules/files/faults.h"
#include "modules/files/file_search.h"
#include "modules/symbols/source_frame.h"

struct debug_info;

struct debug_query {
    uint64_t elf_address;
    bool is_in_function; /* By the symbols or the unwind tables. Otherwise it may be padding. */
    const struct file_search *search;
};

struct debug_answer {
    struct source_frame frames[MAX_INLINE_DEPTH];
    size_t count;            /* 0 if no unit covers the address. */
    const char *linker_name; /* Of the last frame's function, or NULL. Points into the DWARF. */
    bool is_ada;
};

/* `image` holds the DWARF and is at `debug_path`. Names and paths go in `strings`. These two and
 * `faults` must outlive the result. */
struct debug_info *debug_info_create(const struct elf_image *image, const char *debug_path,
                                     const char *module_path, const struct file_search *search,
                                     struct arena *strings, struct faults *faults);
void debug_info_destroy(struct debug_info *info);

/* Call it after a search. If a unit's damaged length may have hidden others from that, this gives a
 * replacement that has them; otherwise NULL. */
struct debug_info *debug_info_create_mended(struct debug_info *info,
                                            const struct file_search *search);

/* `answer` must start empty. */
void debug_info_find(struct debug_info *info, struct debug_query query,
                     struct debug_answer *answer);

/* Whether creating it anew would give other answers: a supplement or split unit that was missing
 * is there now, or one of its files has been overwritten. */
bool debug_info_is_outdated(struct debug_info *info, const struct file_search *search);

bool debug_info_is_damaged(const struct debug_info *info);

/* Whether all that it has needed so far was there, and sound. */
bool debug_info_is_complete(const struct debug_info *info);

/* An estimate of its heap bytes, libdw's included. */
size_t debug_info_size(const struct debug_info *info);
