#include "cfi_assembler.h"

const struct data_format all_formats[4] = {{8, false}, {8, true}, {4, false}, {4, true}};

struct assembler assembler_for(struct data_format format, enum cfi_source source) {
    return (struct assembler){format, source, SECTION_ADDRESS};
}

void emit(struct assembler *out, struct bytes bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        emit_number(out, 1, bytes.data[i]);
}

void emit_number(struct assembler *out, size_t size, uint64_t value) {
    assert_true(out->size + size <= sizeof out->bytes);
    for (size_t i = 0; i < size; i++)
        out->bytes[out->size++] = value >> 8 * (out->format.big_endian ? size - 1 - i : i);
}

void emit_uleb128(struct assembler *out, uint64_t value) {
    for (; value > 0x7f; value >>= 7)
        emit_number(out, 1, value | 0x80);
    emit_number(out, 1, value);
}

void emit_sleb128(struct assembler *out, int64_t value) {
    for (; value > 63 || value < -64; value >>= 7)
        emit_number(out, 1, value | 0x80);
    emit_number(out, 1, value & 0x7f);
}

void emit_pointer(struct assembler *out, uint8_t encoding, uint64_t address) {
    uint8_t base = encoding & 0x70;
    while (base == DW_EH_PE_aligned && (out->address + out->size) % out->format.word_size)
        emit_number(out, 1, 0);
    uint64_t value = address - (base == DW_EH_PE_pcrel     ? out->address + out->size
                                : base == DW_EH_PE_textrel ? TEXT_BASE
                                : base == DW_EH_PE_datarel ? DATA_BASE
                                : base == DW_EH_PE_funcrel ? FUNCTION
                                                           : 0);
    const size_t sizes[8] = {out->format.word_size, 0, 2, 4, 8};
    if ((encoding & 0x0f) == DW_EH_PE_uleb128)
        emit_uleb128(out, value);
    else if ((encoding & 0x0f) == DW_EH_PE_sleb128)
        emit_sleb128(out, (int64_t)value);
    else
        emit_number(out, sizes[encoding & 0x07], value);
}

static void begin_record(struct assembler *out, bool is_64_bit) {
    if (is_64_bit)
        emit_number(out, 4, UINT32_MAX);
    out->length_size = is_64_bit ? 8 : 4;
    emit_number(out, out->length_size, 0);
    out->record_start = out->size;
}

void end_record(struct assembler *out) {
    size_t end = out->size;
    out->size = out->record_start - out->length_size;
    emit_number(out, out->length_size, end - out->record_start);
    out->size = end;
}

static void emit_augmentation_data(struct assembler *out, const struct cie *cie) {
    size_t length_offset = out->size++;
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        if (*letter == 'R') {
            emit_number(out, 1, cie->encoding);
        } else if (*letter == 'P') {
            emit_number(out, 1, cie->personality_encoding);
            emit_pointer(out, cie->personality_encoding, 0x4321);
        } else if (*letter == 'L') {
            emit_number(out, 1, DW_EH_PE_udata4);
        } else if (*letter == '?') { /* A letter from the future, with data. */
            emit(out, BYTES(0xff, 0xff, 0xff));
        }
    }
    out->bytes[length_offset] = out->size - length_offset - 1;
}

void emit_cie(struct assembler *out, struct cie *cie) {
    cie->offset = out->size;
    cie->version = cie->version ? cie->version : 1;
    cie->augmentation = cie->augmentation ? cie->augmentation : "";
    cie->address_size = cie->address_size ? cie->address_size : out->format.word_size;
    cie->return_column = cie->return_column ? cie->return_column : RETURN_COLUMN;
    begin_record(out, cie->is_64_bit);
    if (out->source == CFI_SOURCE_EH_FRAME)
        emit_number(out, 4, 0);
    else
        emit_number(out, out->length_size, UINT64_MAX);
    emit_number(out, 1, cie->version);
    emit(out, (struct bytes){(const uint8_t *)cie->augmentation, strlen(cie->augmentation) + 1});
    if (strcmp(cie->augmentation, "eh") == 0)
        emit_number(out, out->format.word_size, UINT64_MAX);
    if (cie->version == 4)
        emit(out, BYTES(cie->address_size, cie->segment_size));
    emit_uleb128(out, MAX(cie->code_alignment, 1));
    emit_sleb128(out, DATA_ALIGNMENT);
    if (cie->version == 1)
        emit_number(out, 1, cie->return_column);
    else
        emit_uleb128(out, cie->return_column);
    if (cie->augmentation[0] == 'z')
        emit_augmentation_data(out, cie);
    emit(out, BYTES(DW_CFA_def_cfa, STACK_COLUMN, 8, DW_CFA_offset_extended));
    emit_uleb128(out, cie->return_column);
    emit_uleb128(out, 2);
    end_record(out);
}

size_t begin_fde(struct assembler *out, const struct cie *cie, uint64_t start, uint64_t size) {
    size_t offset = out->size;
    begin_record(out, cie->is_64_bit);
    if (out->source == CFI_SOURCE_EH_FRAME)
        emit_number(out, 4, out->size - cie->offset);
    else
        emit_number(out, out->length_size, cie->offset);
    emit_number(out, cie->segment_size, UINT64_MAX);
    if (cie->encoding == DW_EH_PE_absptr) {
        emit_number(out, cie->address_size, start);
        emit_number(out, cie->address_size, size);
    } else {
        emit_pointer(out, cie->encoding, start);
        emit_pointer(out, cie->encoding & 0x0f, size);
    }
    if (cie->augmentation[0] == 'z')
        emit(out, strchr(cie->augmentation, 'L') ? BYTES(4, 0x3f, 0x3f, 0x3f, 0x3f) : BYTES(0));
    return offset;
}

struct cfi_section section_of(const struct assembler *assembler) {
    return (struct cfi_section){assembler->source,
                                {assembler->bytes, assembler->size},
                                assembler->format,
                                {assembler->address, TEXT_BASE, DATA_BASE}};
}

bool find_row(const struct assembler *assembler, uint64_t address, struct cfi_row *row) {
    struct cfi_section section = section_of(assembler);
    struct cfi_table *table = cfi_table_create(&section, NULL);
    bool is_found = cfi_table_find(table, address, row);
    cfi_table_destroy(table);
    return is_found;
}
