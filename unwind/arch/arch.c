#include "unwind/arch/arch.h"

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_riscv64, arch_ppc,
    arch_ppc64, arch_ppc64le, arch_sparc, arch_sparc64, arch_alpha;

const struct arch *const architectures[] = {
    &arch_x86_64, &arch_i386,    &arch_aarch64, &arch_arm,     &arch_riscv64, &arch_ppc,
    &arch_ppc64,  &arch_ppc64le, &arch_sparc,   &arch_sparc64, &arch_alpha,   NULL};

const struct arch *arch_for_elf(uint16_t machine, struct data_format format) {
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        if (arch_is(*arch, machine, format))
            return *arch;
    }
    return NULL;
}

const struct arch *arch_for_stub(const char *name) {
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        if (g_strv_contains((*arch)->stub.names, name))
            return *arch;
    }
    return NULL;
}

const struct arch *arch_for_prstatus(size_t size) {
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        if ((*arch)->prstatus_size == size &&
            (*arch)->format.big_endian == (G_BYTE_ORDER == G_BIG_ENDIAN))
            return *arch;
    }
    return NULL;
}

void arch_read_prstatus(const struct arch *arch, struct bytes prstatus,
                        struct registers *registers) {
    registers->known = 0;
    for (int slot = 0; slot < arch->register_count; slot++) {
        uint64_t offset = (uint64_t)arch->registers[slot].prstatus_index * arch->format.word_size;
        struct cursor cursor = cursor_at(prstatus, offset, arch->format);
        uint64_t value = cursor_word(&cursor);
        if (!cursor.failed)
            registers_set(registers, slot, value);
    }
}

uint64_t arch_decode_plt(const struct elf_image *image, const struct elf_section *section,
                         uint64_t elf_address) {
    const struct arch *arch = arch_for_elf(image->machine, image->format);
    return arch ? arch->decode_plt(image, section, elf_address) : 0;
}
