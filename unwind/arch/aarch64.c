#include "unwind/arch/aarch64.h"

static const struct arch_register registers[] = {
    {"x0", 0, 0},    {"x1", 1, 1},    {"x2", 2, 2},    {"x3", 3, 3},    {"x4", 4, 4},
    {"x5", 5, 5},    {"x6", 6, 6},    {"x7", 7, 7},    {"x8", 8, 8},    {"x9", 9, 9},
    {"x10", 10, 10}, {"x11", 11, 11}, {"x12", 12, 12}, {"x13", 13, 13}, {"x14", 14, 14},
    {"x15", 15, 15}, {"x16", 16, 16}, {"x17", 17, 17}, {"x18", 18, 18}, {"x19", 19, 19},
    {"x20", 20, 20}, {"x21", 21, 21}, {"x22", 22, 22}, {"x23", 23, 23}, {"x24", 24, 24},
    {"x25", 25, 25}, {"x26", 26, 26}, {"x27", 27, 27}, {"x28", 28, 28}, {"x29", 29, 29},
    {"x30", 30, 30}, {"sp", 31, 31},  {"pc", 32, 32},
};

/* A siginfo, the head of a ucontext and the fault address come first. */
static const struct signal_frame_layout signal_frames[] = {
    {139, 128 + 176 + 8, slots_in_order, A64_PC + 1},
};

static const uint8_t exec_code[] = {
    0xe3, 0x03, 0x40, 0xf9, /* ldr x3, [sp] */
    0xe1, 0x23, 0x00, 0x91, /* add x1, sp, #8 */
    0x22, 0x0c, 0x03, 0x8b, /* add x2, x1, x3, lsl #3 */
    0x42, 0x20, 0x00, 0x91, /* add x2, x2, #8 */
    0xc0, 0x00, 0x00, 0x10, /* adr x0, path */
    0xa8, 0x1b, 0x80, 0xd2, /* mov x8, #221 */
    0x01, 0x00, 0x00, 0xd4, /* execve */
    0xc0, 0x0f, 0x80, 0xd2, /* mov x0, #126 */
    0xa8, 0x0b, 0x80, 0xd2, /* mov x8, #93 */
    0x01, 0x00, 0x00, 0xd4, /* exit */
};

static const uint8_t address_widths[] = {48, 47, 42, 39, 36, 0};
static const char *const stub_names[] = {"aarch64", NULL};
static const struct stub_run stub_runs[] = {{0, 0, A64_PC + 1}, {0}};

const struct arch arch_aarch64 = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .format = {.word_size = 8},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = A64_PC,
    .sp_slot = A64_SP,
    .fp_slot = A64_FP,
    .preserved_slots = SLOT_RANGE(19, A64_FP),
    .prstatus_size = 34 * sizeof(uint64_t),
    .perf_slots = slots_in_order,
    .perf_slot_count = A64_PC + 1,
    .decode = aarch64_decode,
    .instruction_alignment = 4,
    .calls = {.link_slot = A64_LR,
              .link_carriers = SLOT_BIT(A64_LR),
              .alignment = 16,
              .sizes = word_call_sizes,
              .address_widths = address_widths},
    .frame_chain = {CHAIN_RECORD, .return_offset = 8, .caller_sp_offset = 16, .floats = true},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .syscalls = {.number_slot = 8,
                 .exit_number = 93,
                 .argument_slots = {0, 1, 2, 3, 4, 5},
                 .restart = {RESTART_BY_REWIND, .number_regset = NT_ARM_SYSTEM_CALL},
                 .exec_code = {exec_code, sizeof exec_code}},
    .stub = {stub_names, stub_runs},
    .decode_plt = decode_plt_by_effects,
};
