#include "unwind/arch/x86.h"

enum {
    STUB_SIZE = 16,
    SHORT_STUB_SIZE = 8,
    PREFIX_BND = 0xf2,
    OPCODE_INDIRECT = 0xff,
    JUMP_THROUGH_ADDRESS = 0x25, /* Relative to the next instruction on x86-64. */
    JUMP_THROUGH_EBX = 0xa3,
};

static const uint8_t end_branch[] = {0xf3, 0x0f, 0x1e};

static bool starts_with_end_branch(struct bytes code) {
    return bytes_equal(bytes_slice(code, 0, sizeof end_branch),
                       (struct bytes){end_branch, sizeof end_branch});
}

/* Stubs with no lazy half are a jump and two bytes of padding. */
static size_t stub_size(const struct elf_section *section) {
    static const uint8_t padding[] = {0x66, 0x90};
    bool is_short = bytes_equal(bytes_slice(section->bytes, SHORT_STUB_SIZE - 2, 2),
                                (struct bytes){padding, sizeof padding});
    return is_short ? SHORT_STUB_SIZE : STUB_SIZE;
}

uint64_t x86_decode_plt(const struct elf_image *image, const struct elf_section *section,
                        uint64_t elf_address) {
    uint64_t offset = (elf_address - section->elf_address) & -stub_size(section);
    struct cursor code = cursor_at(section->bytes, offset, image->format);
    if (starts_with_end_branch(bytes_from(section->bytes, offset)))
        cursor_bytes(&code, sizeof end_branch + 1);
    uint8_t opcode = cursor_byte(&code);
    if (opcode == PREFIX_BND)
        opcode = cursor_byte(&code);
    uint8_t operand = cursor_byte(&code);
    uint64_t displacement = (uint64_t)cursor_signed(&code, 4);
    if (opcode != OPCODE_INDIRECT || code.failed)
        return 0;
    if (operand == JUMP_THROUGH_EBX)
        return word_wrap(image->format, elf_image_dynamic(image, DT_PLTGOT) + displacement);
    if (operand != JUMP_THROUGH_ADDRESS)
        return 0;
    return image->machine == EM_386 ? word_wrap(image->format, displacement)
                                    : section->elf_address + code.position + displacement;
}
