/* Every DW_CFA operation, in every word size and byte order. */
#include "cfi_assembler.h"

enum {
    COLUMN = 3
};

static struct assembler assembler; /* Rows point into it. */

static struct assembler *begin(struct data_format format, struct cie cie) {
    assembler = assembler_for(format, CFI_SOURCE_EH_FRAME);
    emit_cie(&assembler, &cie);
    begin_fde(&assembler, &cie, FUNCTION, 1 << 24);
    return &assembler;
}

static struct cfi_row row_at(uint64_t offset) {
    struct cfi_row row;
    end_record(&assembler);
    assert_true(find_row(&assembler, FUNCTION + offset, &row));
    return row;
}

static struct cfi_row row_after(struct bytes instructions) {
    emit(begin(all_formats[0], (struct cie){0}), instructions);
    return row_at(0);
}

static bool is_accepted(void) {
    struct cfi_row row;
    end_record(&assembler);
    return find_row(&assembler, FUNCTION + 1, &row);
}

static void assert_rule(const struct cfi_rule *rule, struct cfi_rule expected) {
    assert_non_null(rule);
    assert_int_equal(rule->kind, expected.kind);
    if (expected.expression.size) {
        assert_true(bytes_equal(rule->expression, expected.expression));
        return;
    }
    assert_int_equal(rule->base, expected.base);
    assert_int_equal(rule->offset, expected.offset);
}

struct example {
    struct bytes instructions;
    struct cfi_rule rule;
};

TEST(each_register_operation_sets_its_rule) {
    const struct example examples[] = {
        {BYTES(DW_CFA_undefined, COLUMN), {CFI_UNDEFINED}},
        {BYTES(DW_CFA_same_value, COLUMN), {CFI_SAME_VALUE}},
        {BYTES(DW_CFA_offset | COLUMN, 0x7f), {CFI_AT_CFA, .offset = -508}},
        {BYTES(DW_CFA_offset_extended, COLUMN, 0x80, 1), {CFI_AT_CFA, .offset = -512}},
        {BYTES(DW_CFA_offset_extended_sf, COLUMN, 0x7f), {CFI_AT_CFA, .offset = 4}},
        {BYTES(DW_CFA_GNU_negative_offset_extended, COLUMN, 3), {CFI_AT_CFA, .offset = 12}},
        {BYTES(DW_CFA_val_offset, COLUMN, 0x7f), {CFI_CFA_PLUS, .offset = -508}},
        {BYTES(DW_CFA_val_offset_sf, COLUMN, 0x7e), {CFI_CFA_PLUS, .offset = 8}},
        {BYTES(DW_CFA_register, COLUMN, 0x81, 1), {CFI_REGISTER_PLUS, .base = 129}},
        {BYTES(DW_CFA_expression, COLUMN, 2, 9, 8), {CFI_AT_EXPRESSION, .expression = BYTES(9, 8)}},
        {BYTES(DW_CFA_val_expression, COLUMN, 1, 9),
         {CFI_VALUE_EXPRESSION, .expression = BYTES(9)}},
        {BYTES(DW_CFA_nop, DW_CFA_GNU_args_size, 0x90, 1, DW_CFA_same_value, COLUMN),
         {CFI_SAME_VALUE}},
    };
    FOR_EACH_FORMAT (format) {
        for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
            emit(begin(*format, (struct cie){0}), examples[i].instructions);
            struct cfi_row row = row_at(0);
            assert_rule(cfi_row_rule(&row, COLUMN), examples[i].rule);
            assert_int_equal(row.rule_count, 2);
        }
    }
}

TEST(each_cfa_operation_sets_its_rule) {
    const struct example examples[] = {
        {BYTES(DW_CFA_def_cfa, 6, 0x7f), {CFI_REGISTER_PLUS, .base = 6, .offset = 127}},
        {BYTES(DW_CFA_def_cfa_sf, 6, 0x7c), {CFI_REGISTER_PLUS, .base = 6, .offset = 16}},
        {BYTES(DW_CFA_def_cfa_register, 6), {CFI_REGISTER_PLUS, .base = 6, .offset = 8}},
        {BYTES(DW_CFA_def_cfa_offset, 40), {CFI_REGISTER_PLUS, .base = 7, .offset = 40}},
        {BYTES(DW_CFA_def_cfa_offset_sf, 2), {CFI_REGISTER_PLUS, .base = 7, .offset = -8}},
        {BYTES(DW_CFA_def_cfa_expression, 1, 9), {CFI_VALUE_EXPRESSION, .expression = BYTES(9)}},
        {BYTES(DW_CFA_def_cfa_expression, 1, 9, DW_CFA_def_cfa_register, 6),
         {CFI_REGISTER_PLUS, .base = 6, .offset = 8}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
        struct cfi_row row = row_after(examples[i].instructions);
        assert_rule(&row.cfa, examples[i].rule);
    }
}

static void assert_row_starts_at(uint64_t offset) {
    emit(&assembler, BYTES(DW_CFA_def_cfa_offset, 48));
    struct cfi_row before = row_at(offset - 1);
    struct cfi_row after = row_at(offset);
    assert_int_equal(before.cfa.offset, 8);
    assert_int_equal(before.end, FUNCTION + offset);
    assert_int_equal(after.cfa.offset, 48);
    assert_int_equal(after.start, FUNCTION + offset);
}

TEST(each_advance_is_scaled_by_the_code_alignment) {
    static const struct {
        uint8_t opcode;
        size_t size;
        uint64_t delta;
    } advances[] = {{DW_CFA_advance_loc | 0x3f, 0, 0x3f},
                    {DW_CFA_advance_loc1, 1, 0xfe},
                    {DW_CFA_advance_loc2, 2, 0xfedc},
                    {DW_CFA_advance_loc4, 4, 0x12345},
                    {DW_CFA_MIPS_advance_loc8, 8, 0x54321}};
    FOR_EACH_FORMAT (format) {
        for (size_t i = 0; i < G_N_ELEMENTS(advances); i++) {
            emit(begin(*format, (struct cie){.code_alignment = 4}), BYTES(advances[i].opcode));
            emit_number(&assembler, advances[i].size, advances[i].delta);
            assert_row_starts_at(4 * advances[i].delta);
        }
    }
}

TEST(set_loc_uses_the_pointer_encoding) {
    FOR_EACH_FORMAT (format) {
        struct cie cie = {.augmentation = "zR", .encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4};
        emit(begin(*format, cie), BYTES(DW_CFA_set_loc));
        emit_pointer(&assembler, cie.encoding, FUNCTION + 0x40);
        assert_row_starts_at(0x40);
    }
}

TEST(restore_goes_back_to_what_the_cie_said) {
    struct cfi_row row = row_after(BYTES(DW_CFA_undefined, RETURN_COLUMN, DW_CFA_undefined, COLUMN,
                                         DW_CFA_undefined, 100, DW_CFA_restore | RETURN_COLUMN,
                                         DW_CFA_restore | COLUMN, DW_CFA_restore_extended, 100));
    assert_rule(cfi_row_rule(&row, RETURN_COLUMN), (struct cfi_rule){CFI_AT_CFA, .offset = -8});
    assert_int_equal(row.rule_count, 1);
}

TEST(remembered_states_nest_and_include_the_cfa) {
    emit(begin(all_formats[0], (struct cie){0}),
         BYTES(DW_CFA_remember_state, DW_CFA_def_cfa_offset, 16, DW_CFA_offset | COLUMN, 4,
               DW_CFA_remember_state, DW_CFA_def_cfa_offset, 24, DW_CFA_restore | COLUMN,
               DW_CFA_advance_loc | 1, DW_CFA_restore_state, DW_CFA_advance_loc | 1,
               DW_CFA_restore_state));
    for (unsigned offset = 0; offset < 3; offset++) {
        struct cfi_row row = row_at(offset);
        assert_int_equal(row.start, FUNCTION + offset);
        assert_int_equal(row.cfa.offset, 24 - 8 * offset);
        assert_int_equal(cfi_row_rule(&row, COLUMN) != NULL, offset == 1);
    }
}

TEST(the_vendor_state_flips_and_is_remembered) {
    assert_true(row_after(BYTES(DW_CFA_GNU_window_save)).vendor_state);
    assert_false(row_after(BYTES(DW_CFA_GNU_window_save, DW_CFA_GNU_window_save)).vendor_state);
    assert_false(
        row_after(BYTES(DW_CFA_remember_state, DW_CFA_GNU_window_save, DW_CFA_restore_state))
            .vendor_state);
}

TEST(a_malformed_program_gives_no_row) {
    const struct bytes programs[] = {
        BYTES(DW_CFA_restore_state),
        BYTES(0x3f, 0),
        BYTES(DW_CFA_def_cfa, 7),
        BYTES(DW_CFA_expression, COLUMN, 5, 0),
        BYTES(DW_CFA_undefined, 0x80, 0x80, 0x04),
        BYTES(DW_CFA_set_loc, 0, 0, 0, 0, 0, 0, 0, 0),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        emit(begin(all_formats[0], (struct cie){0}), programs[i]);
        assert_false(is_accepted());
    }
}

TEST(rules_and_remembered_states_are_capped) {
    begin(all_formats[0], (struct cie){0});
    for (unsigned column = 0; column <= CFI_MAX_RULES; column++) {
        assert_true(is_accepted());
        emit(&assembler, BYTES(DW_CFA_undefined, column));
    }
    assert_false(is_accepted());
    begin(all_formats[0], (struct cie){0});
    for (int i = 0; i < 1000; i++)
        emit(&assembler, BYTES(DW_CFA_remember_state));
    assert_false(is_accepted());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_register_operation_sets_its_rule),
        cmocka_unit_test(each_cfa_operation_sets_its_rule),
        cmocka_unit_test(each_advance_is_scaled_by_the_code_alignment),
        cmocka_unit_test(set_loc_uses_the_pointer_encoding),
        cmocka_unit_test(restore_goes_back_to_what_the_cie_said),
        cmocka_unit_test(remembered_states_nest_and_include_the_cfa),
        cmocka_unit_test(the_vendor_state_flips_and_is_remembered),
        cmocka_unit_test(a_malformed_program_gives_no_row),
        cmocka_unit_test(rules_and_remembered_states_are_capped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
