#include "unwind/arch/arch.h"

#include <sys/socket.h>

extern const struct arch arch_x86_64, arch_i386, arch_aarch64, arch_arm, arch_riscv64, arch_ppc,
    arch_ppc64, arch_ppc64le, arch_sparc, arch_sparc64, arch_alpha;

const struct arch *const architectures[] = {
    &arch_x86_64, &arch_i386,    &arch_aarch64, &arch_arm,     &arch_riscv64, &arch_ppc,
    &arch_ppc64,  &arch_ppc64le, &arch_sparc,   &arch_sparc64, &arch_alpha,   NULL};

const struct arch *arch_for_elf(uint16_t machine, struct data_format format) {
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        bool is_machine = (*arch)->elf_machine == machine ||
                          (machine != EM_NONE && (*arch)->other_elf_machine == machine);
        if (is_machine && (*arch)->format.word_size == format.word_size &&
            (*arch)->format.big_endian == format.big_endian)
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

enum stop_effect arch_stop_effect(const struct arch *arch, int64_t syscall_number,
                                  const struct registers *registers) {
    const struct syscall_convention *convention = &arch->syscalls;
    for (size_t i = 0; i < convention->fragile_count; i++) {
        const struct fragile_syscall *call = &convention->fragile[i];
        if (call->number != syscall_number)
            continue;
        uint64_t timeout = registers->values[convention->argument_slots[call->timeout_argument]];
        bool is_endless = call->timeout == TIMEOUT_NEVER ||
                          (call->timeout == TIMEOUT_MILLISECONDS && (int32_t)timeout < 0) ||
                          (call->timeout == TIMEOUT_POINTER && timeout == 0);
        if (call->timeout == TRANSFER_ALWAYS ||
            (call->timeout == TRANSFER_IF_WAITALL && timeout & MSG_WAITALL))
            return STOP_CUTS_TRANSFER;
        if (call->timeout == TIMEOUT_IF_SOCKET)
            return STOP_RESETS_SOCKET_TIMEOUT;
        return is_endless ? STOP_NEEDS_RESTART : STOP_RESETS_TIMEOUT;
    }
    return STOP_GOES_UNNOTICED;
}

uint64_t arch_decode_plt(const struct elf_image *image, const struct elf_section *section,
                         uint64_t elf_address) {
    const struct arch *arch = arch_for_elf(image->machine, image->format);
    return arch ? arch->decode_plt(image, section, elf_address) : 0;
}
