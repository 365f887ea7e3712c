#include "modules/map/mapping_list.h"

enum {
    REQUESTS_AFTER_LOAD = 16,
    /* A process that unloads code may swap two libraries and back between a copy and its check. */
    REQUESTS_AFTER_UNLOAD = 1024,
};

void mapping_list_init(struct mapping_list *list) {
    *list = (struct mapping_list){
        .mappings = g_ptr_array_new(),
        .retired = g_ptr_array_new_with_free_func((GDestroyNotify)mapping_destroy)};
}

void mapping_list_deinit(struct mapping_list *list) {
    g_ptr_array_extend_and_steal(list->retired, list->mappings);
    g_ptr_array_unref(list->retired);
}

void mapping_list_finish_request(struct mapping_list *list) {
    g_ptr_array_set_size(list->retired, 0);
    list->requests_until_settled -= list->requests_until_settled > 0;
    if (list->requests_until_settled == 0)
        list->unloaded = (struct span){0};
}

static void span_add(struct span *span, const struct region *region) {
    if (region->may_be_unloaded)
        *span = (struct span){span->end ? MIN(span->start, region->start) : region->start,
                              MAX(span->end, region->end)};
}

static void note_change(struct mapping_list *list, const struct region *region, unsigned requests) {
    if (region->is_code && region->inode != 0 && list->was_filled)
        list->requests_until_settled = MAX(list->requests_until_settled, requests);
}

void mapping_list_note_unload(struct mapping_list *list, const struct mapping *mapping) {
    note_change(list, &mapping->region, REQUESTS_AFTER_UNLOAD);
}

static void retire(struct mapping_list *list, struct mapping *mapping) {
    mapping_list_note_unload(list, mapping);
    span_add(&list->unloaded, &mapping->region);
    g_ptr_array_add(list->retired, mapping);
}

void mapping_list_update(struct mapping_list *list, GArray *regions) {
    GPtrArray *merged = g_ptr_array_sized_new(regions->len);
    size_t old = 0;
    size_t old_count = list->mappings->len;
    list->unloadable = (struct span){0};
    for (size_t i = 0; i < regions->len; i++) {
        struct region *region = &g_array_index(regions, struct region, i);
        span_add(&list->unloadable, region);
        while (old < old_count && mapping_list_at(list, old)->region.start < region->start)
            retire(list, mapping_list_at(list, old++));
        if (old < old_count && regions_equal(&mapping_list_at(list, old)->region, region)) {
            g_ptr_array_add(merged, mapping_list_at(list, old++));
            g_free(region->path);
        } else {
            note_change(list, region, REQUESTS_AFTER_LOAD);
            g_ptr_array_add(merged, mapping_create(*region));
        }
    }
    while (old < old_count)
        retire(list, mapping_list_at(list, old++));
    g_ptr_array_unref(list->mappings);
    list->mappings = merged;
    list->was_filled = true;
}

void mapping_list_renew(struct mapping_list *list, size_t index) {
    struct mapping *old = mapping_list_at(list, index);
    struct region region = old->region;
    region.path = g_strdup(region.path);
    g_ptr_array_add(list->retired, old);
    list->mappings->pdata[index] = mapping_create(region);
}
