#include "unwind/arch/riscv.h"

static const struct arch_register registers[] = {
    {"pc", 64, 0},  {"ra", 1, 1},    {"sp", 2, 2},    {"gp", 3, 3},   {"tp", 4, 4},
    {"t0", 5, 5},   {"t1", 6, 6},    {"t2", 7, 7},    {"fp", 8, 8},   {"s1", 9, 9},
    {"a0", 10, 10}, {"a1", 11, 11},  {"a2", 12, 12},  {"a3", 13, 13}, {"a4", 14, 14},
    {"a5", 15, 15}, {"a6", 16, 16},  {"a7", 17, 17},  {"s2", 18, 18}, {"s3", 19, 19},
    {"s4", 20, 20}, {"s5", 21, 21},  {"s6", 22, 22},  {"s7", 23, 23}, {"s8", 24, 24},
    {"s9", 25, 25}, {"s10", 26, 26}, {"s11", 27, 27}, {"t3", 28, 28}, {"t4", 29, 29},
    {"t5", 30, 30}, {"t6", 31, 31},
};

/* A siginfo and the head of a ucontext come first. */
static const struct signal_frame_layout signal_frames[] = {
    {139, 128 + 176, slots_in_order, RV_SLOTS},
};

static const uint8_t exec_code[] = {
    0x83, 0x36, 0x01, 0x00, /* ld a3, 0(sp) */
    0x93, 0x05, 0x81, 0x00, /* addi a1, sp, 8 */
    0x93, 0x96, 0x36, 0x00, /* slli a3, a3, 3 */
    0x33, 0x86, 0xd5, 0x00, /* add a2, a1, a3 */
    0x13, 0x06, 0x86, 0x00, /* addi a2, a2, 8 */
    0x17, 0x05, 0x00, 0x00, /* auipc a0, 0 */
    0x13, 0x05, 0xc5, 0x01, /* addi a0, a0, path */
    0x93, 0x08, 0xd0, 0x0d, /* li a7, 221 */
    0x73, 0x00, 0x00, 0x00, /* execve */
    0x13, 0x05, 0xe0, 0x07, /* li a0, 126 */
    0x93, 0x08, 0xd0, 0x05, /* li a7, 93 */
    0x73, 0x00, 0x00, 0x00, /* exit */
};

static const uint8_t call_sizes[] = {4, 2, 0};
static const char *const stub_names[] = {"riscv:rv64", "riscv64", NULL};
static const struct stub_run stub_runs[] = {{1, RV_RA, 31}, {32, RV_PC, 1}, {0}};

const struct arch arch_riscv64 = {
    .name = "riscv64",
    .elf_machine = EM_RISCV,
    .format = {.word_size = 8},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = RV_PC,
    .sp_slot = RV_SP,
    .fp_slot = RV_FP,
    .preserved_slots = SLOT_RANGE(RV_FP, RV_S1) | SLOT_RANGE(18, 27),
    .prstatus_size = RV_SLOTS * sizeof(uint64_t),
    .perf_slots = slots_in_order,
    .perf_slot_count = RV_SLOTS,
    .decode = riscv_decode,
    .instruction_alignment = 2,
    .calls = {.link_slot = RV_RA,
              .link_carriers = SLOT_BIT(RV_RA),
              .alignment = 16,
              .sizes = call_sizes},
    .frame_chain = {CHAIN_RECORD, .link_offset = -16, .return_offset = -8,
                    .anchor_slots = SLOT_BIT(RV_FP)},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .syscalls = {.number_slot = RV_A7,
                 .exit_number = 93,
                 .argument_slots = {10, 11, 12, 13, 14, 15},
                 .result_slot = RV_A0,
                 .restart = {RESTART_BY_REWIND},
                 .exec_code = {exec_code, sizeof exec_code}},
    .stub = {stub_names, stub_runs},
    .decode_plt = decode_plt_by_effects,
};
