#include "unwind/arch/powerpc.h"

static const struct arch_register registers[] = {
    {"r0", 0, 0},    {"r1", 1, 1},    {"r2", 2, 2},    {"r3", 3, 3},    {"r4", 4, 4},
    {"r5", 5, 5},    {"r6", 6, 6},    {"r7", 7, 7},    {"r8", 8, 8},    {"r9", 9, 9},
    {"r10", 10, 10}, {"r11", 11, 11}, {"r12", 12, 12}, {"r13", 13, 13}, {"r14", 14, 14},
    {"r15", 15, 15}, {"r16", 16, 16}, {"r17", 17, 17}, {"r18", 18, 18}, {"r19", 19, 19},
    {"r20", 20, 20}, {"r21", 21, 21}, {"r22", 22, 22}, {"r23", 23, 23}, {"r24", 24, 24},
    {"r25", 25, 25}, {"r26", 26, 26}, {"r27", 27, 27}, {"r28", 28, 28}, {"r29", 29, 29},
    {"r30", 30, 30}, {"r31", 31, 31}, {"pc", 67, 32},  {"lr", 65, 36},  {"ctr", 66, 35},
};

/* The gaps are msr and the first argument of the system call. */
static const int8_t saved_slots[] = {0,  1,  2,      3,       4,       5,       6,     7,  8,  9,
                                     10, 11, 12,     13,      14,      15,      16,    17, 18, 19,
                                     20, 21, 22,     23,      24,      25,      26,    27, 28, 29,
                                     30, 31, PPC_PC, NO_SLOT, NO_SLOT, PPC_CTR, PPC_LR};

/* A dummy frame, and then a sigcontext, or a siginfo and a ucontext. */
static const struct signal_frame_layout signal_frames_32[] = {
    {119, 64 + 28, saved_slots, G_N_ELEMENTS(saved_slots), true},
    {172, 80 + 128 + 48, saved_slots, G_N_ELEMENTS(saved_slots), true},
};

/* A ucontext. The kernel's trampoline pops the dummy frame before it, and qemu's does not. In
 * qemu 7 it lies 16 bytes higher than in qemu 10, where that offset finds the saved sp. */
static const struct signal_frame_layout signal_frames_64[] = {
    {172, 224, saved_slots, G_N_ELEMENTS(saved_slots), true},
    {172, 128 + 224, saved_slots, G_N_ELEMENTS(saved_slots), true},
    {172, 144 + 224, saved_slots, G_N_ELEMENTS(saved_slots), true},
};

static const char *const stub_names_32[] = {"powerpc:common", "powerpc", "powerpc:e500", NULL};
static const char *const stub_names_64[] = {"powerpc:common64", "powerpc64", "powerpc64le", NULL};

/* Undescribed, 32 floating-point registers of eight bytes follow the general ones. */
static const struct stub_run stub_runs_32[] = {{0, 0, 32}, {96, PPC_PC, 1}, {99, PPC_LR, 2}, {0}};
static const struct stub_run stub_runs_64[] = {{0, 0, 32}, {64, PPC_PC, 1}, {0}};

#define POWERPC(word, is_big_endian)                                                               \
    .format = {word, is_big_endian}, .registers = registers,                                       \
    .register_count = G_N_ELEMENTS(registers), .pc_slot = PPC_PC, .sp_slot = PPC_SP,               \
    .fp_slot = PPC_FP, .preserved_slots = SLOT_RANGE(14, 31),                                      \
    .prstatus_size = (size_t)48 * (word), .decode = powerpc_decode, .instruction_alignment = 4,    \
    .calls.link_slot = PPC_LR, .calls.link_carriers = SLOT_BIT(PPC_LR) | SLOT_BIT(0),              \
    .calls.alignment = 16, .calls.sizes = word_call_sizes, .frame_chain.kind = CHAIN_BACK,         \
    .frame_chain.anchor_slots = SLOT_BIT(PPC_FP),                                                  \
    .syscalls = {.exit_number = 1, .argument_slots = {3, 4, 5, 6, 7, 8}, .result_slot = 3},        \
    .decode_plt = decode_plt_by_effects

#define POWERPC_64(is_big_endian)                                                                  \
    .elf_machine = EM_PPC64, POWERPC(8, is_big_endian), .red_zone = 288,                           \
    .calls.saves_below_sp = 288, .frame_chain.return_offset = 16,                                  \
    .signal_frames = signal_frames_64, .signal_frame_count = G_N_ELEMENTS(signal_frames_64),       \
    .stub = {stub_names_64, stub_runs_64}

const struct arch arch_ppc = {
    .name = "ppc",
    POWERPC(4, true),
    .elf_machine = EM_PPC,
    .frame_chain.return_offset = 4,
    .signal_frames = signal_frames_32,
    .signal_frame_count = G_N_ELEMENTS(signal_frames_32),
    .stub = {stub_names_32, stub_runs_32},
};

const struct arch arch_ppc64 = {.name = "ppc64", POWERPC_64(true)};
const struct arch arch_ppc64le = {.name = "ppc64le", POWERPC_64(false)};
