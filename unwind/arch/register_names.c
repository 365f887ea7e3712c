#include "unwind/arch/register_names.h"

static const struct {
    uint16_t machine;
    const char *alias;
    const char *name;
} aliases[] = {
    {EM_ARM, "sb", "r9"},     {EM_ARM, "sl", "r10"},    {EM_ARM, "ip", "r12"},
    {EM_RISCV, "s0", "fp"},   {EM_ALPHA, "s6", "fp"},   {EM_ALPHA, "pv", "t12"},
    {EM_PPC, "nip", "pc"},    {EM_PPC, "link", "lr"},   {EM_PPC64, "nip", "pc"},
    {EM_PPC64, "link", "lr"}, {EM_SPARC, "o6", "sp"},   {EM_SPARC, "i6", "fp"},
    {EM_SPARCV9, "o6", "sp"}, {EM_SPARCV9, "i6", "fp"},
};

/* Registers that also go by a letter and their DWARF number. */
static const struct {
    uint16_t machine;
    char letter;
    unsigned last;
} numberings[] = {{EM_ARM, 'r', 15}, {EM_RISCV, 'x', 31}, {EM_ALPHA, 'r', 30}};

static bool same(const char *a, const char *b) {
    return g_ascii_strcasecmp(a, b) == 0;
}

static int slot_in_table(const struct arch *arch, const char *name) {
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (same(arch->registers[slot].name, name))
            return slot;
    }
    return NO_SLOT;
}

static int slot_of_alias(const struct arch *arch, const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++) {
        if (aliases[i].machine == arch->elf_machine && same(aliases[i].alias, name))
            return slot_in_table(arch, aliases[i].name);
    }
    guint64 column;
    for (size_t i = 0; i < G_N_ELEMENTS(numberings); i++) {
        if (numberings[i].machine == arch->elf_machine &&
            numberings[i].letter == g_ascii_tolower(name[0]) &&
            g_ascii_string_to_unsigned(name + 1, 10, 0, numberings[i].last, &column, NULL))
            return arch_slot(arch, column);
    }
    if (arch_has_link_register(arch) && (same(name, "lr") || same(name, "ra")))
        return arch->calls.link_slot;
    return same(name, "pc")   ? arch->pc_slot
           : same(name, "sp") ? arch->sp_slot
           : same(name, "fp") ? arch->fp_slot
                              : NO_SLOT;
}

int arch_slot_named(const struct arch *arch, const char *name, bool *is_alias) {
    name += name[0] == '$' || name[0] == '%';
    int slot = slot_in_table(arch, name);
    *is_alias = slot == NO_SLOT;
    return *is_alias ? slot_of_alias(arch, name) : slot;
}
