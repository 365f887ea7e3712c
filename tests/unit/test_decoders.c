/* The analysis indexes its tables with whatever a decoder reports, so noise must give it no slot
 * that the architecture lacks. */
#include "unit.h"
#include "unwind/arch/arch.h"

enum {
    CODE_START = 0x10000,
    CODE_SIZE = 1 << 19,
};

static uint8_t noise[CODE_SIZE];

static struct bytes view_noise(const struct code_viewer *viewer, uint64_t address) {
    (void)viewer;
    return bytes_from((struct bytes){noise, CODE_SIZE}, address - CODE_START);
}

/* Fields of all zeros or all ones name the special registers, so they must be common. */
static void fill_with_noise(GRand *random) {
    for (size_t offset = 0; offset < CODE_SIZE; offset += 4) {
        uint32_t word = g_rand_int(random);
        for (uint32_t count = g_rand_int(random) % 4; count > 0; count--) {
            uint32_t field = UINT32_C(31) << g_rand_int(random) % 28;
            word = g_rand_boolean(random) ? word | field : word & ~field;
        }
        number_encode(noise + offset, 4, g_rand_boolean(random), word);
    }
}

static bool is_slot(const struct arch *arch, int slot, bool may_be_none) {
    return slot == NO_SLOT ? may_be_none : slot >= 0 && slot < arch->register_count;
}

static bool is_sound(const struct arch *arch, const struct instruction *instruction) {
    if (instruction->size == 0 || instruction->size > MAX_INSTRUCTION_SIZE ||
        instruction->effect_count > MAX_EFFECTS ||
        instruction->clobbered_slots >> arch->register_count ||
        (instruction->ends_probe_loop && !is_slot(arch, instruction->probe_limit_slot, false)))
        return false;
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (!is_slot(arch, effect->slot, effect->kind == EFFECT_STORE) ||
            !is_slot(arch, effect->base, true) || !is_slot(arch, effect->index, true) ||
            (uint64_t)effect->slots >> arch->register_count)
            return false;
    }
    return true;
}

TEST(noise_decodes_to_registers_that_exist) {
    g_autoptr(GRand) random = g_rand_new_with_seed(6);
    struct code_viewer viewer = {view_noise};
    fill_with_noise(random);
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        for (uint64_t address = CODE_START; address <= CODE_START + CODE_SIZE; address++) {
            struct instruction instruction;
            if ((*arch)->decode(*arch, &viewer, address, &instruction) &&
                !is_sound(*arch, &instruction))
                fail_msg("%s at %#x", (*arch)->name, (unsigned)address);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_decodes_to_registers_that_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
