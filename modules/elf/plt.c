#include "modules/elf/plt.h"

#include "modules/elf/elf_symbol.h"

static bool search_relocations(const struct elf_image *image, const struct elf_section *section,
                               uint64_t slot_address, struct plt_target *target) {
    struct cursor cursor = cursor_at(section->bytes, 0, image->format);
    while (cursor_left(&cursor) > 0) {
        uint64_t address = cursor_word(&cursor);
        uint64_t information = cursor_word(&cursor);
        uint64_t addend = section->type == SHT_RELA ? cursor_word(&cursor) : 0;
        if (address != slot_address)
            continue;
        uint64_t index =
            image->format.word_size == 8 ? ELF64_R_SYM(information) : ELF32_R_SYM(information);
        struct elf_symbol_table table = elf_dynamic_symbols(image);
        struct cursor slot = cursor_at(elf_image_view(image, slot_address), 0, image->format);
        *target = (struct plt_target){.resolver_address = addend ? addend : cursor_word(&slot)};
        struct elf_symbol symbol = elf_symbol_at(&table, index);
        if (index != 0)
            target->name = bytes_string(table.strings, symbol.name_offset);
        if (symbol.section_index != SHN_UNDEF)
            target->definition_address = elf_code_address(image, symbol.value);
        return true;
    }
    return false;
}

bool plt_find_target(const struct elf_image *image, plt_decoder *decoder, uint64_t elf_address,
                     struct plt_target *target) {
    const struct elf_section *stubs = elf_image_code_section(image, elf_address);
    if (!stubs || !(g_str_has_prefix(stubs->name, ".plt") || strcmp(stubs->name, ".iplt") == 0))
        return false;
    return plt_find_slot_target(image, decoder(image, stubs, elf_address), target);
}

bool plt_find_slot_target(const struct elf_image *image, uint64_t slot_address,
                          struct plt_target *target) {
    /* Backwards, because the PLT's own relocations follow the far more numerous others. */
    for (size_t i = image->section_count; slot_address && i-- > 0;) {
        const struct elf_section *section = &image->sections[i];
        if ((section->type == SHT_RELA || section->type == SHT_REL) &&
            (section->flags & SHF_ALLOC) &&
            search_relocations(image, section, slot_address, target))
            return true;
    }
    return false;
}
