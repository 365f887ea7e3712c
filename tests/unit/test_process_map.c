/* A library can be swapped for another between the listing of a region and the opening of its file.
 * Here that happens in our own process, at just that moment. */
#include "support/scoped.h"
#include "targets/process/process_map.h"
#include "targets/process/procfs.h"
#include "unit.h"

#include <sys/mman.h>

static void *map_file(const char *name, void *place) {
    SCOPED_DESCRIPTOR file = memfd_create(name, MFD_CLOEXEC);
    assert_int_equal(ftruncate(file, 1), 0);
    void *start = mmap(place, 1, PROT_READ, MAP_PRIVATE | (place ? MAP_FIXED : 0), file, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    return start;
}

static const struct region *region_holding(const GArray *regions, const void *pointer) {
    for (size_t i = 0; i < regions->len; i++) {
        if (region_holds(&g_array_index(regions, struct region, i), (uintptr_t)pointer))
            return &g_array_index(regions, struct region, i);
    }
    return NULL;
}

static void swap_after_listing(const char *name, const char *next_name) {
    SCOPED_DESCRIPTOR process = procfs_open(getpid());
    struct target target = {.pid = getpid()};
    struct process_map map;
    process_map_init(&map, &target, process);
    map.source.search.target_root = FILE_OUR_ROOT;
    void *place = map_file(name, NULL);
    g_autoptr(GArray) regions = region_list_create();
    assert_true(map.source.list(&map.source, regions));
    const struct region *region = region_holding(regions, place);
    assert_non_null(region);
    assert_true(map.source.still_has(&map.source, region));

    map_file(next_name, place);
    assert_false(map.source.still_has(&map.source, region));
    assert_int_equal(map.source.open(&map.source, region), -1);
    munmap(place, 1);
    process_map_deinit(&map);
}

TEST(the_file_that_took_a_regions_place_is_not_opened_for_it) {
    swap_after_listing("first.so", "other.so");
}

TEST(nor_is_one_whose_name_begins_with_the_regions) {
    swap_after_listing("first.so", "first.so.2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_file_that_took_a_regions_place_is_not_opened_for_it),
        cmocka_unit_test(nor_is_one_whose_name_begins_with_the_regions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
