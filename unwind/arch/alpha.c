#include "unwind/arch/alpha.h"

static const struct arch_register registers[] = {
    {"v0", 0, 0},    {"t0", 1, 1},   {"t1", 2, 2},    {"t2", 3, 3},   {"t3", 4, 4},
    {"t4", 5, 5},    {"t5", 6, 6},   {"t6", 7, 7},    {"t7", 8, 8},   {"s0", 9, 9},
    {"s1", 10, 10},  {"s2", 11, 11}, {"s3", 12, 12},  {"s4", 13, 13}, {"s5", 14, 14},
    {"fp", 15, 15},  {"a0", 16, 16}, {"a1", 17, 17},  {"a2", 18, 18}, {"a3", 19, 19},
    {"a4", 20, 20},  {"a5", 21, 21}, {"t8", 22, 22},  {"t9", 23, 23}, {"t10", 24, 24},
    {"t11", 25, 25}, {"ra", 26, 26}, {"t12", 27, 27}, {"at", 28, 28}, {"gp", 29, 29},
    {"sp", 30, 30},  {"pc", 64, 31},
};

static const int8_t saved_slots[] = {ALPHA_PC, NO_SLOT, 0,  1,  2,  3,  4,  5,  6,  7,  8,
                                     9,        10,      11, 12, 13, 14, 15, 16, 17, 18, 19,
                                     20,       21,      22, 23, 24, 25, 26, 27, 28, 29, 30};

/* A sigcontext, after a siginfo and the head of a ucontext if there are those. */
static const struct signal_frame_layout signal_frames[] = {
    {103, 16, saved_slots, G_N_ELEMENTS(saved_slots)},
    {351, 128 + 48 + 16, saved_slots, G_N_ELEMENTS(saved_slots)},
};

static const char *const stub_names[] = {"alpha", NULL};
static const struct stub_run stub_runs[] = {{0, 0, 31}, {64, ALPHA_PC, 1}, {0}};

const struct arch arch_alpha = {
    .name = "alpha",
    .elf_machine = EM_ALPHA,
    .format = {.word_size = 8},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = ALPHA_PC,
    .sp_slot = ALPHA_SP,
    .fp_slot = ALPHA_FP,
    .preserved_slots = SLOT_RANGE(ALPHA_S0, ALPHA_FP),
    .prstatus_size = 33 * sizeof(uint64_t),
    .decode = alpha_decode,
    .instruction_alignment = 4,
    /* Division and profiling routines are called with other link registers, to spare ra. */
    .calls = {.link_slot = ALPHA_RA,
              .link_carriers =
                  SLOT_BIT(ALPHA_RA) | SLOT_BIT(ALPHA_T7) | SLOT_BIT(ALPHA_T9) | SLOT_BIT(ALPHA_AT),
              .alignment = 16,
              .sizes = word_call_sizes},
    .frame_chain = {CHAIN_NONE, .caller_sp_offset = 8, .floats = true,
                    .anchor_slots = SLOT_BIT(ALPHA_FP)},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .syscalls = {ALPHA_V0, .exit_number = 1, .argument_slots = {16, 17, 18, 19, 20, 21}},
    .stub = {stub_names, stub_runs},
    .decode_plt = decode_plt_by_effects,
};
