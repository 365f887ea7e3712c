#include "cfi/entry.h"

#include <dwarf.h>

bool cfi_parse_entry(const struct cfi_section *section, uint64_t offset, struct cfi_entry *entry) {
    struct cursor cursor = cursor_at(section->bytes, offset, section->format);
    bool is_64_bit = cursor_enter_record(&cursor) == 8;
    if (cursor.failed)
        return false;
    *entry = (struct cfi_entry){.kind = CFI_ENTRY_TERMINATOR, .next_offset = cursor.bytes.size};
    if (cursor_left(&cursor) == 0)
        return true;

    /* For a 64-bit .eh_frame, the LSB and LLVM keep a 4-byte id while binutils and libdw widen it.
     * No toolchain emits one; this follows the LSB. */
    bool is_eh_frame = section->source == CFI_SOURCE_EH_FRAME;
    uint64_t id_offset = cursor.position;
    uint64_t id = cursor_unsigned(&cursor, is_64_bit && !is_eh_frame ? 8 : 4);
    uint64_t cie_id = is_eh_frame ? 0 : is_64_bit ? DW_CIE_ID_64 : DW_CIE_ID_32;
    entry->kind = id == cie_id ? CFI_ENTRY_CIE : CFI_ENTRY_FDE;
    entry->cie_offset = is_eh_frame ? id_offset - id : id;
    entry->body = cursor;
    return !cursor.failed;
}

/* False for a letter that we do not know. */
static bool parse_augmentation(const struct cfi_section *section, char letter,
                               struct cursor *cursor, struct cfi_cie *cie) {
    switch (letter) {
    case 'L': /* The LSDA pointer is skipped with the rest of the FDE's augmentation data. */
        cursor_byte(cursor);
        return true;
    case 'P': {
        uint8_t encoding = cursor_byte(cursor);
        if (encoding != DW_EH_PE_omit)
            cfi_read_pointer(cursor, encoding & ~DW_EH_PE_indirect, &section->bases);
        return true;
    }
    case 'R':
        cie->pointer_encoding = cursor_byte(cursor);
        return true;
    case 'S':
        cie->signal_frame = true;
        return true;
    case 'B': /* Return addresses are signed with the second key, which masks off like the first. */
    case 'G': /* The frame uses memory tagging. */
        return true;
    default:
        return false;
    }
}

static bool parse_augmentations(const struct cfi_section *section, const char *letters,
                                struct cursor *cursor, struct cfi_cie *cie) {
    cie->has_augmentation_data = *letters == 'z';
    struct cursor after_data = *cursor;
    if (cie->has_augmentation_data) {
        cursor_uleb128(cursor);
        cursor_bytes(&after_data, cursor_uleb128(&after_data));
        letters++;
    }
    while (*letters && parse_augmentation(section, *letters, cursor, cie))
        letters++;
    if (cursor->failed)
        return false;
    if (!cie->has_augmentation_data)
        return *letters == '\0';
    /* The length lets us step over letters that we do not know, unless they hide the encoding. */
    *cursor = after_data;
    return !cursor->failed && !strchr(letters, 'R');
}

bool cfi_parse_cie(const struct cfi_section *section, const struct cfi_entry *entry,
                   struct cfi_cie *cie) {
    struct cursor cursor = entry->body;
    *cie = (struct cfi_cie){.pointer_encoding = DW_EH_PE_absptr};
    uint8_t version = cursor_byte(&cursor);
    if (entry->kind != CFI_ENTRY_CIE || (version != 1 && version != 3 && version != 4))
        return false;
    const char *letters = cursor_string(&cursor);
    if (strncmp(letters, "eh", 2) == 0) { /* GCC 2 put a pointer to its exception table here. */
        cursor_word(&cursor);
        letters += 2;
    }
    if (version == 4) {
        uint8_t address_size = cursor_byte(&cursor);
        cie->segment_size = cursor_byte(&cursor);
        if (address_size != 2 && address_size != 4 && address_size != 8)
            return false;
        cursor.format.word_size = address_size;
    }
    cie->code_alignment = cursor_uleb128(&cursor);
    cie->data_alignment = cursor_sleb128(&cursor);
    uint64_t return_column = version == 1 ? cursor_byte(&cursor) : cursor_uleb128(&cursor);
    cie->return_column = (uint16_t)return_column;
    if (return_column > UINT16_MAX || !parse_augmentations(section, letters, &cursor, cie))
        return false;
    cie->instructions = cursor;
    return true;
}

bool cfi_parse_fde(const struct cfi_section *section, const struct cfi_entry *entry,
                   const struct cfi_cie *cie, struct cfi_fde *fde) {
    struct cursor cursor = entry->body;
    cursor.format = cie->instructions.format;
    cursor_bytes(&cursor, cie->segment_size);
    uint64_t start = cfi_read_pointer(&cursor, cie->pointer_encoding, &section->bases);
    uint64_t size = cfi_read_pointer(&cursor, cie->pointer_encoding & 0x0f, &section->bases);
    if (cie->has_augmentation_data)
        cursor_bytes(&cursor, cursor_uleb128(&cursor));
    *fde = (struct cfi_fde){cie, start, start + size, cursor};
    return !cursor.failed && fde->end >= start;
}
