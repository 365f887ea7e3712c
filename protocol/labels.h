/* The part of a frame's JSON that depends only on its address, rendered once for each target. A
 * cJSON tree for a reply would cost ten times the capture. Not thread-safe. */
#pragma once

#include "protocol/json.h"
#include "unwind/walk.h"

struct labels;

struct label {
    const char *text; /* From `,"module":` to just before the closing brace. May be empty. */
    size_t size;
    const char *function; /* Or NULL. */
};

/* Inlined calls first. Never empty. */
struct label_list {
    const struct label *labels;
    size_t count;
};

/* `source_map` may be NULL. Its keys are leading directories of source paths, and its values what
 * to put in their place. */
struct labels *labels_create(struct address_map *map, const cJSON *source_map);
void labels_destroy(struct labels *labels);

/* Call it once a request, after the walks and before `labels_find`. */
void labels_prepare(struct labels *labels, enum symbol_level level);

/* Valid until the next `labels_prepare`. */
struct label_list labels_find(struct labels *labels, const struct frame *frame,
                              enum symbol_level level);

/* Renders a label's text and keeps nothing, for addresses that are unlikely to come again. */
void labels_append(const struct labels *labels, GString *text, const struct frame *frame,
                   const struct source_frame *source, bool is_inline);
