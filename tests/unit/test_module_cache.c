/* The order in which the module cache drops modules. */
#include "modules/module_cache.h"
#include "support/scoped.h"
#include "unit.h"

static const struct file_search search = {FILE_OUR_ROOT, FILE_OUR_ROOT};

static struct module_handle *use_new(struct module_cache *cache, const char *name) {
    SCOPED_DESCRIPTOR file = file_open_regular(FILE_OUR_ROOT, "/proc/self/exe");
    struct error error;
    struct module_handle *handle =
        module_cache_add_named(cache, name, elf_image_create(file, &error), &search);
    module_pin(handle);
    module_unpin(handle);
    return handle;
}

static size_t size_of_one(void) {
    struct module_cache *cache = module_cache_create(SIZE_MAX, NULL);
    module_handle_release(use_new(cache, "only"));
    size_t size = module_cache_stats(cache).size;
    module_cache_destroy(cache);
    return size;
}

static void a_target_that_closes_late_does_not_make_its_modules_recent(void **state) {
    (void)state;
    struct module_cache *cache = module_cache_create(2 * size_of_one(), NULL);
    struct module_handle *oldest = use_new(cache, "oldest");
    module_handle_release(use_new(cache, "recent"));
    module_handle_release(oldest);
    module_handle_release(use_new(cache, "newest"));

    assert_null(module_cache_find_named(cache, "oldest", &search));
    struct module_handle *recent = module_cache_find_named(cache, "recent", &search);
    assert_non_null(recent);
    module_handle_release(recent);
    module_cache_destroy(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_target_that_closes_late_does_not_make_its_modules_recent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
