#include "unwind/arch/sparc.h"

enum {
    STUB_SIZE_32 = 12,
    STUB_SIZE_64 = 32,
};

static const struct arch_register registers[] = {
    {"pc", 128, 33}, {"g1", 1, 1},   {"g2", 2, 2},   {"g3", 3, 3},   {"g4", 4, 4},   {"g5", 5, 5},
    {"g6", 6, 6},    {"g7", 7, 7},   {"o0", 8, 8},   {"o1", 9, 9},   {"o2", 10, 10}, {"o3", 11, 11},
    {"o4", 12, 12},  {"o5", 13, 13}, {"sp", 14, 14}, {"o7", 15, 15}, {"l0", 16, 16}, {"l1", 17, 17},
    {"l2", 18, 18},  {"l3", 19, 19}, {"l4", 20, 20}, {"l5", 21, 21}, {"l6", 22, 22}, {"l7", 23, 23},
    {"i0", 24, 24},  {"i1", 25, 25}, {"i2", 26, 26}, {"i3", 27, 27}, {"i4", 28, 28}, {"i5", 29, 29},
    {"fp", 30, 30},  {"i7", 31, 31},
};

/* psr, pc, npc and y, and then the globals and outs. The trampoline has the interrupted window. */
static const int8_t saved_slots_32[] = {NO_SLOT, SPARC_PC, NO_SLOT, NO_SLOT, NO_SLOT, 1, 2,
                                        3,       4,        5,       6,       7,       8, 9,
                                        10,      11,       12,      13,      14,      15};
static const int8_t saved_slots_64[] = {NO_SLOT, 1,  2,  3,  4,  5,  6,  7,       8,
                                        9,       10, 11, 12, 13, 14, 15, NO_SLOT, SPARC_PC};

/* A dummy frame comes first, and then a siginfo, if there is one. */
static const struct signal_frame_layout signal_frames_32[] = {
    {216, 96, saved_slots_32, G_N_ELEMENTS(saved_slots_32)},
    {101, 96 + 128, saved_slots_32, G_N_ELEMENTS(saved_slots_32)},
};
static const struct signal_frame_layout signal_frames_64[] = {
    {101, 192 + 128, saved_slots_64, G_N_ELEMENTS(saved_slots_64)},
};

static const char *const stub_names_32[] = {"sparc", "sparc:v8plus", NULL};
static const char *const stub_names_64[] = {"sparc:v9", "sparc:v9a", "sparc:v9b", NULL};
static const struct stub_run stub_runs_32[] = {{1, SPARC_G1, 31}, {68, SPARC_PC, 1}, {0}};
static const struct stub_run stub_runs_64[] = {{1, SPARC_G1, 31}, {64, SPARC_PC, 1}, {0}};

/* The loader rewrites a stub's code, so the stub is its own slot. */
static uint64_t decode_plt(const struct elf_image *image, const struct elf_section *section,
                           uint64_t elf_address) {
    uint64_t size = image->format.word_size == 8 ? STUB_SIZE_64 : STUB_SIZE_32;
    return elf_address - (elf_address - section->elf_address) % size;
}

#define SPARC(word)                                                                                \
    .format = {word, true}, .registers = registers, .register_count = G_N_ELEMENTS(registers),     \
    .pc_slot = SPARC_PC, .sp_slot = SPARC_SP, .fp_slot = SPARC_FP,                                 \
    .preserved_slots = SLOT_RANGE(SPARC_L0, SPARC_I7), .decode = sparc_decode,                     \
    .instruction_alignment = 4, .calls.link_slot = SPARC_O7, .calls.return_offset = 8,             \
    .calls.alignment = 2 * (word), .calls.sizes = word_call_sizes, .frame_chain = {CHAIN_WINDOWS}, \
    .window = {SPARC_L0, 16, .depth = 7},                                                          \
    .syscalls = {SPARC_G1, .exit_number = 1, .argument_slots = {8, 9, 10, 11, 12, 13},             \
                 .result_slot = SPARC_O0},                                                         \
    .decode_plt = decode_plt

const struct arch arch_sparc = {
    .name = "sparc",
    SPARC(4),
    .elf_machine = EM_SPARC,
    .other_elf_machine = EM_SPARC32PLUS,
    .prstatus_size = 38 * sizeof(uint32_t),
    .signal_frames = signal_frames_32,
    .signal_frame_count = G_N_ELEMENTS(signal_frames_32),
    .stub = {stub_names_32, stub_runs_32},
};

const struct arch arch_sparc64 = {
    .name = "sparc64",
    SPARC(8),
    .elf_machine = EM_SPARCV9,
    .prstatus_size = 36 * sizeof(uint64_t),
    .calls.stack_bias = 2047,
    .signal_frames = signal_frames_64,
    .signal_frame_count = G_N_ELEMENTS(signal_frames_64),
    .stub = {stub_names_64, stub_runs_64},
};
