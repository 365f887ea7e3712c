#include "unwind/arch/decoding.h"

enum {
    MAX_STUB_SIZE = 32,
    STUB_STEP = 4,
};

const uint8_t word_call_sizes[] = {4, 0};

const int8_t slots_in_order[REGISTER_SLOTS] = {
    0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
    20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39};

struct section_viewer {
    struct code_viewer viewer;
    const struct elf_section *section;
};

static struct bytes view_section(const struct code_viewer *viewer, uint64_t address) {
    const struct elf_section *section = ((const struct section_viewer *)viewer)->section;
    return bytes_from(section->bytes, address - section->elf_address);
}

uint64_t decode_plt_by_effects(const struct elf_image *image, const struct elf_section *section,
                               uint64_t elf_address) {
    const struct arch *arch = arch_for_elf(image->machine, image->format);
    struct section_viewer code = {{view_section}, section};
    struct instruction next;
    uint64_t start = elf_address - elf_address % STUB_STEP;
    while (elf_address - start < MAX_STUB_SIZE &&
           arch->decode(arch, &code.viewer, start - STUB_STEP, &next) && next.flow == FLOW_NEXT)
        start -= STUB_STEP;
    uint64_t values[REGISTER_SLOTS] = {0};
    uint64_t slot_address = 0;
    for (uint64_t address = start; arch->decode(arch, &code.viewer, address, &next);
         address += next.size) {
        for (size_t i = 0; i < next.effect_count; i++) {
            const struct effect *effect = &next.effects[i];
            uint64_t operand =
                (effect->base == NO_SLOT ? 0 : values[effect->base]) + effect->offset;
            if (effect->kind == EFFECT_SET)
                values[effect->slot] = operand;
            else if (effect->kind == EFFECT_LOAD)
                slot_address = word_wrap(arch->format, operand);
        }
        if (next.flow != FLOW_NEXT)
            return slot_address;
    }
    return 0;
}
