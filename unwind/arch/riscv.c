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
                 .argument_slots = {10, 11, 12, 13, 14, 15}},
    .stub = {stub_names, stub_runs},
    .decode_plt = decode_plt_by_effects,
};
