#include "unwind/arch/arm.h"

static const struct arch_register registers[] = {
    {"r0", 0, 0},    {"r1", 1, 1},      {"r2", 2, 2},    {"r3", 3, 3},   {"r4", 4, 4},
    {"r5", 5, 5},    {"r6", 6, 6},      {"r7", 7, 7},    {"r8", 8, 8},   {"r9", 9, 9},
    {"r10", 10, 10}, {"r11", 11, 11},   {"r12", 12, 12}, {"sp", 13, 13}, {"lr", 14, 14},
    {"pc", 15, 15},  {"cpsr", 134, 16},
};

/* The head of a ucontext and three words about the fault come first, after a siginfo if any. */
static const struct signal_frame_layout signal_frames[] = {
    {119, 20 + 12, slots_in_order, ARM_CPSR + 1},
    {173, 128 + 20 + 12, slots_in_order, ARM_CPSR + 1},
};

static const uint8_t call_sizes[] = {4, 2, 0};
static const char *const stub_names[] = {"arm", "armv7", "iwmmxt", NULL};

/* Undescribed, the registers of a long-gone floating-point unit come before cpsr. */
static const struct stub_run stub_runs[] = {{0, 0, 16}, {41, ARM_CPSR, 1}, {0}};

static bool decode(const struct arch *arch, const struct code_viewer *viewer, uint64_t address,
                   struct instruction *out) {
    return (address % 2 ? thumb_decode : arm_decode)(arch, viewer, address, out);
}

const struct arch arch_arm = {
    .name = "arm",
    .elf_machine = EM_ARM,
    .format = {.word_size = 4},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = ARM_PC,
    .sp_slot = ARM_SP,
    .fp_slot = ARM_FP,
    .preserved_slots = SLOT_RANGE(4, ARM_FP),
    .prstatus_size = 18 * sizeof(uint32_t),
    .perf_slots = slots_in_order,
    .perf_slot_count = ARM_PC + 1,
    .decode = decode,
    .instruction_alignment = 2,
    .has_data_in_code = true,
    .mode_slot = ARM_CPSR,
    .mode_flag = 0x20,
    .calls = {.link_slot = ARM_LR,
              .link_carriers = SLOT_BIT(ARM_LR),
              .alignment = 8,
              .sizes = call_sizes},
    /* gcc's record, in ARM code. Its Thumb code has none. */
    .frame_chain = {CHAIN_RECORD, .link_offset = -4, .caller_sp_offset = 4,
                    .anchor_slots = SLOT_BIT(ARM_THUMB_FP) | SLOT_BIT(ARM_FP)},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .syscalls = {.number_slot = 7,
                 .exit_number = 1,
                 .argument_slots = {0, 1, 2, 3, 4, 5},
                 .restart = {RESTART_BY_REWIND, .saved_index = 17}},
    .stub = {stub_names, stub_runs},
    .decode_plt = decode_plt_by_effects,
};
