#include "cfi/expression.h"
#include "cfi_assembler.h"

enum {
    MEMORY = 0x10, /* Eight bytes, 1 to 8. */
    LOAD_BIAS = 0x5000,
    KNOWN_COLUMNS = 40, /* Each holds its number times 0x100. */
};

#define MINUS(number) DW_OP_const1s, (uint8_t)(-(number))

static bool read_memory(struct reader *reader, uint64_t address, void *out, size_t size) {
    (void)reader;
    struct bytes bytes = bytes_slice(BYTES(1, 2, 3, 4, 5, 6, 7, 8), address - MEMORY, size);
    return bytes.data && memcpy(out, bytes.data, size);
}

static bool read_register(const struct cfi_frame *frame, uint64_t column, uint64_t *value) {
    (void)frame;
    *value = column * 0x100;
    return column < KNOWN_COLUMNS;
}

static struct cfi_result run(struct data_format format, struct bytes code, const uint64_t *cfa) {
    struct cfi_frame frame = {format, &(struct reader){read_memory}, LOAD_BIAS, read_register};
    return cfi_evaluate(code, &frame, cfa);
}

static void assert_result(struct cfi_result result, enum cfi_outcome outcome, uint64_t value) {
    assert_int_equal(result.outcome, outcome);
    assert_int_equal(result.value, value);
}

TEST(each_operation_gives_its_value_in_the_targets_word_size) {
    const struct {
        int64_t value;
        struct bytes code;
    } examples[] = {
        {31, BYTES(DW_OP_lit31, DW_OP_nop)},
        {0xff, BYTES(DW_OP_const1u, 0xff)},
        {-1, BYTES(DW_OP_const1s, 0xff)},
        {0x81, BYTES(DW_OP_constu, 0x81, 1)},
        {-2, BYTES(DW_OP_consts, 0x7e)},
        {0x1f00, BYTES(DW_OP_reg31)},
        {0x2100, BYTES(DW_OP_regx, 0x21)},
        {0x6f8, BYTES(DW_OP_breg7, 0x78)},
        {0x2108, BYTES(DW_OP_bregx, 0x21, 8)},
        {6, BYTES(DW_OP_lit3, DW_OP_dup, DW_OP_plus)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_drop)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_over)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_pick, 2)},
        {4, BYTES(DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_minus)},
        {2, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_drop)},
        {3, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_drop, DW_OP_drop)},
        {5, BYTES(MINUS(5), DW_OP_abs)},
        {-5, BYTES(DW_OP_lit5, DW_OP_neg)},
        {-6, BYTES(DW_OP_lit5, DW_OP_not)},
        {0x7f, BYTES(MINUS(1), DW_OP_plus_uconst, 0x80, 1)},
        {8, BYTES(DW_OP_lit12, DW_OP_lit10, DW_OP_and)},
        {14, BYTES(DW_OP_lit12, DW_OP_lit10, DW_OP_or)},
        {6, BYTES(DW_OP_lit12, DW_OP_lit10, DW_OP_xor)},
        {-21, BYTES(MINUS(7), DW_OP_lit3, DW_OP_mul)},
        {-3, BYTES(MINUS(7), DW_OP_lit2, DW_OP_div)},
        {7, BYTES(MINUS(7), MINUS(1), DW_OP_div)},
        {1, BYTES(MINUS(7), DW_OP_lit2, DW_OP_mod)},
        {24, BYTES(DW_OP_lit3, DW_OP_lit3, DW_OP_shl)},
        {3, BYTES(DW_OP_lit24, DW_OP_lit3, DW_OP_shr)},
        {-3, BYTES(MINUS(24), DW_OP_lit3, DW_OP_shra)},
        {0, BYTES(DW_OP_lit1, DW_OP_const1u, 64, DW_OP_shl)},
        {0, BYTES(MINUS(1), DW_OP_const1u, 64, DW_OP_shr)},
        {-1, BYTES(MINUS(9), DW_OP_const1u, 200, DW_OP_shra)},
        {1, BYTES(MINUS(1), DW_OP_lit1, DW_OP_lt)},
        {0, BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_lt)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_le)},
        {0, BYTES(DW_OP_lit1, MINUS(1), DW_OP_le)},
        {1, BYTES(DW_OP_lit1, MINUS(1), DW_OP_gt)},
        {0, BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_gt)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_ge)},
        {0, BYTES(MINUS(1), DW_OP_lit1, DW_OP_ge)},
        {1, BYTES(MINUS(1), DW_OP_lit0, DW_OP_not, DW_OP_eq)},
        {1, BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_ne)},
        {3, BYTES(DW_OP_lit18, DW_OP_deref_size, 1)},
    };
    FOR_EACH_FORMAT (format) {
        uint64_t mask = format->word_size == 4 ? UINT32_MAX : UINT64_MAX;
        for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
            assert_result(run(*format, examples[i].code, NULL), CFI_OK, examples[i].value & mask);
    }
}

TEST(operands_and_memory_are_in_the_targets_byte_order) {
    const struct {
        struct bytes code;
        uint64_t values[4]; /* For each of `all_formats`. */
    } examples[] = {
        {BYTES(DW_OP_const2u, 0xfe, 1), {0x1fe, 0xfe01, 0x1fe, 0xfe01}},
        {BYTES(DW_OP_const2s, 0xff, 1), {0x1ff, -0xff, 0x1ff, 0xffffff01}},
        {BYTES(DW_OP_const4u, 0xff, 0, 0, 1), {0x10000ff, 0xff000001, 0x10000ff, 0xff000001}},
        {BYTES(DW_OP_const4s, 0xff, 0, 0, 1), {0x10000ff, -0xffffff, 0x10000ff, 0xff000001}},
        {BYTES(DW_OP_const8u, 1, 0, 0, 0, 0, 0, 0, 2),
         {0x200000000000001, 0x100000000000002, 1, 2}},
        {BYTES(DW_OP_const8s, 1, 0, 0, 0, 0, 0, 0, 2),
         {0x200000000000001, 0x100000000000002, 1, 2}},
        {BYTES(DW_OP_lit16, DW_OP_deref),
         {0x807060504030201, 0x102030405060708, 0x4030201, 0x1020304}},
        {BYTES(DW_OP_lit16, DW_OP_deref_size, 2), {0x201, 0x102, 0x201, 0x102}},
    };
    for (size_t format = 0; format < G_N_ELEMENTS(all_formats); format++) {
        for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
            assert_result(run(all_formats[format], examples[i].code, NULL), CFI_OK,
                          examples[i].values[format]);
    }
}

TEST(an_address_is_moved_by_the_load_bias) {
    FOR_EACH_FORMAT (format) {
        struct assembler out = assembler_for(*format, CFI_SOURCE_EH_FRAME);
        emit(&out, BYTES(DW_OP_addr));
        emit_number(&out, format->word_size, 0x123);
        assert_result(run(*format, section_of(&out).bytes, NULL), CFI_OK, LOAD_BIAS + 0x123);
    }
}

TEST(a_loop_computes_a_power_of_two) {
    FOR_EACH_FORMAT (format) {
        struct assembler out = assembler_for(*format, CFI_SOURCE_EH_FRAME);
        emit(&out, BYTES(DW_OP_lit1, DW_OP_lit10, DW_OP_swap, DW_OP_lit2, DW_OP_mul, DW_OP_swap,
                         DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra));
        emit_number(&out, 2, -10);
        emit(&out, BYTES(DW_OP_drop, DW_OP_skip));
        emit_number(&out, 2, 1);
        emit(&out, BYTES(DW_OP_lit0));
        assert_result(run(*format, section_of(&out).bytes, NULL), CFI_OK, 1024);
    }
}

TEST(a_registers_rule_starts_with_the_cfa) {
    const uint64_t cfa = 0x700;
    assert_result(run(all_formats[0], BYTES(DW_OP_lit8, DW_OP_minus), &cfa), CFI_OK, 0x6f8);
    assert_result(run(all_formats[0], BYTES(DW_OP_lit8, DW_OP_call_frame_cfa), &cfa), CFI_OK, cfa);
}

TEST(a_failure_says_what_was_missing) {
    assert_result(run(all_formats[0], BYTES(DW_OP_breg7, 8, DW_OP_deref, DW_OP_deref), NULL),
                  CFI_UNREADABLE, 0x708);
    assert_result(run(all_formats[0], BYTES(DW_OP_bregx, 50, 0, DW_OP_deref), NULL),
                  CFI_UNKNOWN_REGISTER, 50);
}

TEST(a_malformed_or_endless_expression_is_refused) {
    const struct bytes examples[] = {
        BYTES(DW_OP_nop),
        BYTES(DW_OP_lit1, DW_OP_plus),
        BYTES(DW_OP_lit1, DW_OP_pick, 1),
        BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_rot),
        BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_div),
        BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_mod),
        BYTES(DW_OP_lit16, DW_OP_deref_size, 9),
        BYTES(DW_OP_const4u, 1),
        BYTES(DW_OP_call_frame_cfa),
        BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_fbreg, 0),
        BYTES(DW_OP_lit1, DW_OP_skip, 1, 0),
        BYTES(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff), /* To itself, */
        BYTES(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff), /* and to the push. */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++)
        assert_int_equal(run(all_formats[0], examples[i], NULL).outcome, CFI_MALFORMED);
}

TEST(random_expressions_end_with_a_word_or_a_failure) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    size_t value_count = 0;
    for (int round = 0; round < 100000; round++) {
        size_t size = g_rand_int_range(random, 1, 12);
        g_autofree uint8_t *code = g_malloc(size);
        for (size_t i = 0; i < size; i++)
            code[i] = g_rand_int_range(random, 0, round % 3 ? DW_OP_lit31 : 0x100);
        struct data_format format = all_formats[round % 4];
        struct cfi_result result = run(format, (struct bytes){code, size}, &(uint64_t){INT64_MIN});
        assert_true(result.outcome != CFI_OK || format.word_size == 8 || result.value >> 32 == 0);
        value_count += result.outcome == CFI_OK;
    }
    assert_true(value_count > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_operation_gives_its_value_in_the_targets_word_size),
        cmocka_unit_test(operands_and_memory_are_in_the_targets_byte_order),
        cmocka_unit_test(an_address_is_moved_by_the_load_bias),
        cmocka_unit_test(a_loop_computes_a_power_of_two),
        cmocka_unit_test(a_registers_rule_starts_with_the_cfa),
        cmocka_unit_test(a_failure_says_what_was_missing),
        cmocka_unit_test(a_malformed_or_endless_expression_is_refused),
        cmocka_unit_test(random_expressions_end_with_a_word_or_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
