#include "support/range_index.h"
#include "unit.h"

static void assert_agrees_with_a_scan(const struct range_index *index, const struct range *added,
                                      size_t count, uint64_t address) {
    size_t holders = 0;
    size_t rank = 0;
    uint64_t highest = 0;
    for (size_t i = 0; i < count; i++) {
        rank += added[i].start <= address && added[i].start < added[i].end;
        if (added[i].start <= address && address < added[i].end) {
            holders++;
            highest = i;
        }
    }
    assert_int_equal(range_index_rank(index, address), rank);
    const struct range *best = range_index_find_highest(index, address);
    assert_true(holders ? best && best->value == highest : !best);
    for (const struct range *range = NULL, *earlier = NULL;
         (range = range_index_find(index, address, range)); earlier = range, holders--) {
        assert_true(added[range->value].start <= address && address < added[range->value].end);
        assert_true(!earlier || range->start < earlier->start ||
                    (range->start == earlier->start && range->value < earlier->value));
    }
    assert_int_equal(holders, 0);
}

TEST(a_search_finds_what_a_scan_would) {
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    for (int round = 0; round < 400; round++) {
        struct range added[400];
        struct range_index index = {0};
        int shift =
            round % 56; /* So that every byte of the key is sorted on, and some ends wrap. */
        for (int i = 0; i < round; i++) {
            uint64_t start = (uint64_t)g_rand_int_range(random, 0, 512) << shift;
            added[i] =
                (struct range){start, start + ((uint64_t)(g_rand_int(random) % 40) << shift)};
            range_index_add(&index, added[i].start, added[i].end, i);
        }
        range_index_sort(&index);
        for (int i = 0; i < 50; i++)
            assert_agrees_with_a_scan(&index, added, round,
                                      ((uint64_t)(g_rand_int(random) % 560) << shift) - i % 2);
        range_index_deinit(&index);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_search_finds_what_a_scan_would),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
