/* The limit on the memory that is read from a remote in one stop. */
#include "targets/remote/page_cache.h"
#include "unit.h"

TEST(memory_past_the_limit_is_not_asked_for_and_a_warning_says_so_once) {
    const uint64_t limit = 1 << 30;
    struct stub stub = {.chunk_size = REMOTE_PAGE_SIZE};
    link_init(&stub.link, "nowhere", 0, NULL);
    struct page_cache cache;
    page_cache_init(&cache, &stub);
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);

    page_cache_ask(&cache, 0, limit);
    page_cache_warn(&cache, warnings);
    assert_int_equal(warnings->len, 0);

    page_cache_ask(&cache, limit, UINT64_MAX);
    assert_int_equal(stub.link.queue->len, limit / REMOTE_PAGE_SIZE);
    page_cache_warn(&cache, warnings);
    page_cache_warn(&cache, warnings);
    assert_int_equal(warnings->len, 1);
    assert_non_null(strstr(warnings->pdata[0], "the limit of 1 GiB in one stop"));

    page_cache_deinit(&cache);
    stub_deinit(&stub);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_past_the_limit_is_not_asked_for_and_a_warning_says_so_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
