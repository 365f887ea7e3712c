#include "modules/map/region.h"

#include <string.h>

static void region_deinit(void *region) {
    g_free(((struct region *)region)->path);
}

GArray *region_list_create(void) {
    GArray *regions = g_array_new(false, false, sizeof(struct region));
    g_array_set_clear_func(regions, region_deinit);
    return regions;
}

bool regions_equal(const struct region *a, const struct region *b) {
    return a->start == b->start && a->end == b->end && a->file_offset == b->file_offset &&
           a->device == b->device && a->inode == b->inode && a->is_code == b->is_code &&
           a->is_deleted == b->is_deleted && strcmp(a->path, b->path) == 0;
}
