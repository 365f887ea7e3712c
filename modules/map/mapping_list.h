/* A target's mappings in order of address, and what has lately come and gone among them. For the
 * address map alone. */
#pragma once

#include "modules/map/mapping.h"

struct span {
    uint64_t start;
    uint64_t end;
};

struct mapping_list {
    GPtrArray *mappings;
    GPtrArray *retired;     /* No longer mapped, but this request may hold them. */
    struct span unloadable; /* Encloses all code that may be unloaded. */
    struct span unloaded;   /* And that which lately has been. */
    unsigned requests_until_settled;
    bool was_filled;
};

void mapping_list_init(struct mapping_list *list);
void mapping_list_deinit(struct mapping_list *list);

/* Destroys the retired mappings. */
void mapping_list_finish_request(struct mapping_list *list);

/* Takes over the regions' paths. Those that are listed as before keep their mappings, and so their
 * modules; the other mappings retire. */
void mapping_list_update(struct mapping_list *list, GArray *regions);

/* Retires a mapping, and puts an unresolved one for the same region in its place. */
void mapping_list_renew(struct mapping_list *list, size_t index);

/* The mapping's code has been seen to be gone. */
void mapping_list_note_unload(struct mapping_list *list, const struct mapping *mapping);

static inline struct mapping *mapping_list_at(const struct mapping_list *list, size_t index) {
    return list->mappings->pdata[index];
}

/* The mapping whose code holds an address, and its index; or NULL. */
static inline struct mapping *mapping_list_locate(const struct mapping_list *list,
                                                  uint64_t runtime_address, size_t *index) {
    size_t low = 0;
    size_t high = list->mappings->len;
    while (low < high) {
        *index = low + (high - low) / 2;
        struct mapping *mapping = mapping_list_at(list, *index);
        if (runtime_address < mapping->region.start)
            high = *index;
        else if (runtime_address >= mapping->region.end)
            low = *index + 1;
        else
            return mapping->region.is_code ? mapping : NULL;
    }
    return NULL;
}

static inline bool span_holds(struct span span, uint64_t runtime_address) {
    return runtime_address >= span.start && runtime_address < span.end;
}
