#include "cfi/pointer.h"

#include <dwarf.h>

enum {
    SIZE_MASK = 0x07,
    BASE_MASK = 0x70,
};

size_t cfi_pointer_size(uint8_t encoding, struct data_format format) {
    switch (encoding & SIZE_MASK) {
    case DW_EH_PE_absptr:
        return format.word_size;
    case DW_EH_PE_udata2:
        return 2;
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_value(struct cursor *cursor, uint8_t encoding) {
    bool is_signed = encoding & DW_EH_PE_signed;
    if ((encoding & SIZE_MASK) == DW_EH_PE_uleb128)
        return is_signed ? (uint64_t)cursor_sleb128(cursor) : cursor_uleb128(cursor);
    size_t size = cfi_pointer_size(encoding, cursor->format);
    if (size == 0) {
        cursor_fail(cursor);
        return 0;
    }
    return is_signed ? (uint64_t)cursor_signed(cursor, size) : cursor_unsigned(cursor, size);
}

static uint64_t read_base(struct cursor *cursor, uint8_t encoding, const struct cfi_bases *bases) {
    uint64_t here = bases->section + cursor->position;
    switch (encoding & BASE_MASK) {
    case DW_EH_PE_absptr:
        return 0;
    case DW_EH_PE_pcrel:
        return here;
    case DW_EH_PE_textrel:
        return bases->text;
    case DW_EH_PE_datarel:
        return bases->data;
    case DW_EH_PE_funcrel:
        return bases->function;
    case DW_EH_PE_aligned:
        cursor_bytes(cursor, -here % cursor->format.word_size);
        return 0;
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, const struct cfi_bases *bases) {
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t base = read_base(cursor, encoding, bases);
    uint64_t pointer = word_wrap(cursor->format, base + read_value(cursor, encoding));
    if ((encoding & DW_EH_PE_indirect) &&
        !(bases->image && reader_word(bases->image, pointer, cursor->format, &pointer)))
        cursor_fail(cursor);
    return pointer;
}
