/* CIEs, FDEs, pointer encodings and the two ways to search, in every word size and byte order. */
#include "cfi_assembler.h"

static void emit_function(struct assembler *out, struct cie *cie) {
    emit_cie(out, cie);
    begin_fde(out, cie, FUNCTION, FUNCTION_SIZE);
    emit(out, BYTES(DW_CFA_def_cfa_offset, 48));
    end_record(out);
}

/* Returns the row, from the last format. */
static struct cfi_row assert_is_read(enum cfi_source source, struct cie pattern) {
    struct cfi_row row;
    FOR_EACH_FORMAT (format) {
        struct assembler out = assembler_for(*format, source);
        struct cie cie = pattern;
        emit_function(&out, &cie);
        assert_false(find_row(&out, FUNCTION - 1, &row));
        assert_false(find_row(&out, FUNCTION + FUNCTION_SIZE, &row));
        assert_true(find_row(&out, FUNCTION + FUNCTION_SIZE - 1, &row));
        assert_int_equal(row.function_start, FUNCTION);
        assert_int_equal(row.source, source);
        assert_int_equal(row.cfa.offset, 48);
        assert_int_equal(row.return_column, cie.return_column);
        assert_int_equal(cfi_row_rule(&row, cie.return_column)->offset, -8);
    }
    return row;
}

static void assert_is_refused(struct cie cie) {
    struct assembler out = assembler_for(all_formats[0], CFI_SOURCE_EH_FRAME);
    struct cfi_row row;
    emit_function(&out, &cie);
    assert_false(find_row(&out, FUNCTION, &row));
}

TEST(every_version_and_length_is_read_in_both_sections) {
    static const uint8_t versions[] = {1, 3, 4};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(versions); i++) {
        /* Column 200 takes one byte in version 1, and two in the others. */
        struct cie cie = {.version = versions[i / 2], .is_64_bit = i % 2, .return_column = 200};
        assert_is_read(CFI_SOURCE_EH_FRAME, cie);
        assert_is_read(CFI_SOURCE_DEBUG_FRAME, cie);
    }
    assert_is_refused((struct cie){.version = 2});
    assert_is_refused((struct cie){.version = 5});
}

TEST(version_4_has_its_own_address_and_segment_sizes) {
    assert_is_read(CFI_SOURCE_DEBUG_FRAME, (struct cie){4, .address_size = 4, .segment_size = 2});
    assert_is_read(CFI_SOURCE_DEBUG_FRAME, (struct cie){4, .address_size = 2});
    assert_is_refused((struct cie){4, .address_size = 3});
}

TEST(augmentations_are_read_in_any_order) {
    static const char *const orders[] = {"zR", "zPR", "zLR", "zPLR", "zRLP", "zSR", "zBRS", "zRG"};
    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        struct cfi_row row = assert_is_read(
            CFI_SOURCE_EH_FRAME,
            (struct cie){.augmentation = orders[i],
                         .encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
                         .personality_encoding = DW_EH_PE_indirect | DW_EH_PE_uleb128});
        assert_int_equal(row.signal_frame, strchr(orders[i], 'S') != NULL);
    }
    assert_is_read(CFI_SOURCE_EH_FRAME, (struct cie){.augmentation = "z"});
    assert_is_read(CFI_SOURCE_EH_FRAME, (struct cie){.augmentation = "eh"});
    assert_is_read(CFI_SOURCE_EH_FRAME,
                   (struct cie){.augmentation = "zPR", .personality_encoding = DW_EH_PE_aligned});
}

TEST(an_unknown_augmentation_is_skipped_only_where_that_is_safe) {
    assert_is_read(CFI_SOURCE_EH_FRAME,
                   (struct cie){.augmentation = "zR?", .encoding = DW_EH_PE_udata2});
    assert_is_refused((struct cie){.augmentation = "z?R"});
    assert_is_refused((struct cie){.augmentation = "?"});
}

TEST(every_pointer_encoding_is_read_with_every_base) {
    static const uint8_t kinds[] = {
        DW_EH_PE_absptr, DW_EH_PE_uleb128, DW_EH_PE_udata2, DW_EH_PE_udata4, DW_EH_PE_udata8,
        DW_EH_PE_signed, DW_EH_PE_sleb128, DW_EH_PE_sdata2, DW_EH_PE_sdata4, DW_EH_PE_sdata8};
    const struct cfi_bases bases = {SECTION_ADDRESS, TEXT_BASE, DATA_BASE, FUNCTION};
    FOR_EACH_FORMAT (format) {
        for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
            for (unsigned base = 0; base <= DW_EH_PE_aligned; base += 0x10) {
                uint64_t address = kinds[i] & DW_EH_PE_signed ? 0x123 : 0xabcd;
                struct assembler out = assembler_for(*format, CFI_SOURCE_EH_FRAME);
                emit_number(&out, 1, 0);
                emit_pointer(&out, kinds[i] | base, address);
                struct cursor cursor = cursor_at(section_of(&out).bytes, 1, *format);
                assert_int_equal(cfi_read_pointer(&cursor, kinds[i] | base, &bases), address);
                assert_false(cursor.failed);
                assert_int_equal(cursor_left(&cursor), 0);
            }
        }
    }
}

static bool read_slot(struct reader *reader, uint64_t address, void *out, size_t size) {
    (void)reader;
    return address == 0x40 && size == 4 && memcpy(out, "\x12\x34\x56\x78", size);
}

TEST(an_indirect_pointer_is_read_from_the_image) {
    const struct cfi_bases bases = {.image = &(struct reader){read_slot}};
    struct cursor cursor = cursor_at(BYTES(0x40, 0x44), 0, (struct data_format){4, true});
    uint8_t encoding = DW_EH_PE_indirect | DW_EH_PE_uleb128;
    assert_int_equal(cfi_read_pointer(&cursor, encoding, &bases), 0x12345678);
    assert_false(cursor.failed);
    cfi_read_pointer(&cursor, encoding, &bases);
    assert_true(cursor.failed);
}

TEST(an_unknown_pointer_encoding_is_refused) {
    assert_is_refused((struct cie){.augmentation = "zR", .encoding = 0x05});
    assert_is_refused((struct cie){.augmentation = "zR", .encoding = 0x60 | DW_EH_PE_udata4});
}

enum {
    FUNCTION_COUNT = 37,
    SPACING = 0x20,
    HEADER_ADDRESS = 0x2000,
};

/* The FDEs come in falling order, with a gap after each function. */
static void emit_functions(struct assembler *out, struct assembler *header, uint8_t encoding) {
    struct cie cie = {.augmentation = "zR", .encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4};
    emit_cie(out, &cie);
    size_t offsets[FUNCTION_COUNT];
    for (size_t i = FUNCTION_COUNT; i-- > 0;) {
        offsets[i] = begin_fde(out, &cie, FUNCTION + i * SPACING, SPACING - 1);
        emit(out, BYTES(DW_CFA_def_cfa_offset, i));
        end_record(out);
    }
    header->address = HEADER_ADDRESS;
    emit(header, BYTES(1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4, encoding));
    emit_pointer(header, DW_EH_PE_pcrel | DW_EH_PE_sdata4, SECTION_ADDRESS);
    emit_number(header, 4, FUNCTION_COUNT);
    uint64_t base = (encoding & 0x70) == DW_EH_PE_datarel ? HEADER_ADDRESS : 0;
    for (size_t i = 0; i < FUNCTION_COUNT; i++) {
        emit_pointer(header, encoding & 0x0f, FUNCTION + i * SPACING - base);
        emit_pointer(header, encoding & 0x0f, SECTION_ADDRESS + offsets[i] - base);
    }
}

static void assert_finds_every_function(struct data_format format, uint8_t encoding,
                                        size_t missing_bytes, bool is_searched_in_place) {
    struct assembler out = assembler_for(format, CFI_SOURCE_EH_FRAME);
    struct assembler header_bytes = out;
    emit_functions(&out, &header_bytes, encoding);
    header_bytes.size -= missing_bytes;
    struct cfi_header header;
    assert_true(cfi_parse_header(section_of(&header_bytes).bytes, HEADER_ADDRESS, format, &header));
    assert_int_equal(header.eh_frame_address, SECTION_ADDRESS);
    assert_int_equal(header.entry_count, is_searched_in_place ? FUNCTION_COUNT : 0);
    struct cfi_section section = section_of(&out);
    struct cfi_table *table = cfi_table_create(&section, &header);
    for (int64_t offset = -2; offset < (FUNCTION_COUNT + 1) * SPACING; offset++) {
        struct cfi_row row;
        bool is_covered =
            offset >= 0 && offset < FUNCTION_COUNT * SPACING && offset % SPACING != SPACING - 1;
        assert_int_equal(cfi_table_find(table, FUNCTION + offset, &row), is_covered);
        if (is_covered)
            assert_int_equal(row.cfa.offset, offset / SPACING);
    }
    cfi_table_destroy(table);
}

TEST(the_header_is_searched_in_place) {
    FOR_EACH_FORMAT (format) {
        assert_finds_every_function(*format, DW_EH_PE_datarel | DW_EH_PE_sdata4, 0, true);
        assert_finds_every_function(*format, DW_EH_PE_udata8, 0, true);
    }
}

TEST(an_index_stands_in_for_a_header_that_cannot_be_searched) {
    FOR_EACH_FORMAT (format) {
        assert_finds_every_function(*format, DW_EH_PE_uleb128, 0, false);
        assert_finds_every_function(*format, DW_EH_PE_udata4, 1, false);
    }
}

TEST(a_zero_length_ends_eh_frame_but_only_pads_debug_frame) {
    for (enum cfi_source source = CFI_SOURCE_EH_FRAME; source <= CFI_SOURCE_DEBUG_FRAME; source++) {
        struct assembler out = assembler_for(all_formats[0], source);
        struct cfi_row row;
        emit_number(&out, 4, 0);
        emit_function(&out, &(struct cie){0});
        assert_int_equal(find_row(&out, FUNCTION, &row), source == CFI_SOURCE_DEBUG_FRAME);
    }
}

TEST(the_fde_of_a_discarded_function_covers_nothing) {
    struct assembler out = assembler_for(all_formats[0], CFI_SOURCE_DEBUG_FRAME);
    struct cie cie = {0};
    emit_function(&out, &cie);
    begin_fde(&out, &cie, 0, 2 * FUNCTION);
    end_record(&out);
    struct cfi_row row;
    assert_false(find_row(&out, FUNCTION - 1, &row));
    assert_true(find_row(&out, FUNCTION, &row));
}

/* The copy is of the exact size, so that a sanitizer sees any read past it. */
static size_t count_sound_rows(const struct assembler *out) {
    struct cfi_section section = section_of(out);
    g_autofree uint8_t *copy = g_memdup2(out->bytes, out->size);
    section.bytes.data = copy;
    struct cfi_table *table = cfi_table_create(&section, NULL);
    size_t count = 0;
    for (uint64_t address = FUNCTION; address < FUNCTION + FUNCTION_SIZE; address += 0x33) {
        struct cfi_row row;
        if (!cfi_table_find(table, address, &row))
            continue;
        assert_true(row.function_start <= row.start && row.start <= address);
        assert_true(address < row.end && row.end <= row.function_end);
        assert_in_range(row.rule_count, 0, CFI_MAX_RULES);
        count++;
    }
    cfi_table_destroy(table);
    return count;
}

TEST(random_bytes_give_a_sound_row_or_none) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t row_count = 0;
    for (int round = 0; round < 20000; round++) {
        struct assembler out = assembler_for(all_formats[round % 4], round / 4 % 2);
        struct cie cie = {round % 3 ? 1 : 4, "zPLR", .is_64_bit = round % 5 == 0};
        emit_cie(&out, &cie);
        begin_fde(&out, &cie, FUNCTION, FUNCTION_SIZE);
        for (int i = g_rand_int_range(random, 0, 24); i > 0; i--)
            emit_number(&out, 1, g_rand_int_range(random, 0, i % 3 ? 0x17 : 0x100));
        end_record(&out);
        for (int i = g_rand_int_range(random, 0, 3); i > 0; i--)
            out.bytes[g_rand_int(random) % out.size] = g_rand_int(random);
        out.size -= round % 7 ? 0 : g_rand_int(random) % out.size;
        row_count += count_sound_rows(&out);
    }
    assert_true(row_count > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_version_and_length_is_read_in_both_sections),
        cmocka_unit_test(version_4_has_its_own_address_and_segment_sizes),
        cmocka_unit_test(augmentations_are_read_in_any_order),
        cmocka_unit_test(an_unknown_augmentation_is_skipped_only_where_that_is_safe),
        cmocka_unit_test(every_pointer_encoding_is_read_with_every_base),
        cmocka_unit_test(an_indirect_pointer_is_read_from_the_image),
        cmocka_unit_test(an_unknown_pointer_encoding_is_refused),
        cmocka_unit_test(the_header_is_searched_in_place),
        cmocka_unit_test(an_index_stands_in_for_a_header_that_cannot_be_searched),
        cmocka_unit_test(a_zero_length_ends_eh_frame_but_only_pads_debug_frame),
        cmocka_unit_test(the_fde_of_a_discarded_function_covers_nothing),
        cmocka_unit_test(random_bytes_give_a_sound_row_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
