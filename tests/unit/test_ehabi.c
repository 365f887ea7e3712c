/* One function's entry in .ARM.exidx, with its words in .ARM.extab right behind the index. */
#include "cfi/ehabi.h"
#include "unit.h"

enum {
    FUNCTION = 0x1000,
    INDEX = 0x2000,
    INDEX_SIZE = 8,
    IN_EXTAB = 4, /* The distance from the entry's second word. */
    ROUTINE = 0x100,
    MAX_WORDS = 8,
    LR = 14,
};

struct image {
    struct reader reader;
    uint8_t data[4 * (1 + MAX_WORDS)];
    size_t size;
};

static bool read_image(struct reader *reader, uint64_t address, void *out, size_t size) {
    const struct image *image = (const struct image *)reader;
    struct bytes bytes =
        bytes_slice((struct bytes){image->data, image->size}, address - INDEX, size);
    return bytes.data && memcpy(out, bytes.data, size);
}

static bool find(struct cfi_row *row, const uint32_t *words, size_t count) {
    struct image image = {{read_image}, .size = 4 * (1 + count)};
    number_encode(image.data, 4, false, (FUNCTION - INDEX) & INT32_MAX);
    for (size_t i = 0; i < count; i++)
        number_encode(image.data + 4 * (1 + i), 4, false, words[i]);
    struct ehabi_table table = {{image.data, INDEX_SIZE}, INDEX, {4}, &image.reader};
    assert_false(ehabi_find(&table, FUNCTION - 1, row));
    return ehabi_find(&table, FUNCTION, row);
}

#define FIND(row, ...)                                                                             \
    find(row, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t))

static void assert_pops_r4_and_lr_above_8_bytes(const struct cfi_row *row) {
    assert_int_equal(row->cfa.offset, 16);
    assert_int_equal(cfi_row_rule(row, 4)->offset, -8);
    assert_int_equal(cfi_row_rule(row, LR)->offset, -4);
}

TEST(each_layout_gives_the_same_row) {
    struct cfi_row row;
    assert_true(FIND(&row, 0x8001a8b0));
    assert_pops_r4_and_lr_above_8_bytes(&row);
    assert_true(FIND(&row, IN_EXTAB, 0x81010000, 0xa8b0b0b0));
    assert_pops_r4_and_lr_above_8_bytes(&row);
    assert_true(FIND(&row, IN_EXTAB, ROUTINE, 0x0001a8b0));
    assert_pops_r4_and_lr_above_8_bytes(&row);
}

TEST(an_entry_that_is_cut_short_gives_no_row) {
    struct cfi_row row;
    assert_false(FIND(&row, IN_EXTAB));
    assert_false(FIND(&row, IN_EXTAB, ROUTINE));
    assert_false(FIND(&row, IN_EXTAB, 0x81ff0000, 0xa8b0b0b0));
    assert_false(FIND(&row, 0x80000084)); /* Half of a pop. */
    assert_false(FIND(&row, 0x80b28080)); /* A number with no end. */
}

TEST(a_refusal_or_a_spare_opcode_gives_no_row) {
    static const uint32_t words[] = {1,          0x808000b0, 0x809db0b0, 0x809fb0b0,
                                     0x80b100b0, 0x80b110b0, 0x80b4b0b0, 0x80c700b0,
                                     0x80c710b0, 0x80cab0b0, 0x80d8b0b0, 0x83b0b0b0};
    struct cfi_row row;
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (FIND(&row, words[i]))
            fail_msg("%#x gave a row", words[i]);
    }
}

TEST(a_pop_after_that_of_sp_gives_no_row) {
    struct cfi_row row;
    assert_true(FIND(&row, 0x808600b0));
    assert_false(FIND(&row, 0x808200a8));
}

TEST(noise_gives_rules_only_for_core_registers) {
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    size_t found_count = 0;
    for (int round = 0; round < 20000; round++) {
        struct cfi_row row;
        if (!FIND(&row, IN_EXTAB, 0x81010000 | (g_rand_int(random) & 0xffff), g_rand_int(random)))
            continue;
        found_count++;
        for (size_t i = 0; i < row.rule_count; i++)
            assert_in_range(row.rules[i].column, 0, 15);
    }
    assert_true(found_count > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_layout_gives_the_same_row),
        cmocka_unit_test(an_entry_that_is_cut_short_gives_no_row),
        cmocka_unit_test(a_refusal_or_a_spare_opcode_gives_no_row),
        cmocka_unit_test(a_pop_after_that_of_sp_gives_no_row),
        cmocka_unit_test(noise_gives_rules_only_for_core_registers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
