#include "unwind/arch/x86.h"

/* Slots are the DWARF numbers. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP,
};

static const struct arch_register registers[] = {
    {"rax", RAX, 10}, {"rdx", RDX, 12}, {"rcx", RCX, 11}, {"rbx", RBX, 5}, {"rsi", RSI, 13},
    {"rdi", RDI, 14}, {"rbp", RBP, 4},  {"rsp", RSP, 19}, {"r8", R8, 9},   {"r9", R9, 8},
    {"r10", R10, 7},  {"r11", R11, 6},  {"r12", R12, 3},  {"r13", R13, 2}, {"r14", R14, 1},
    {"r15", R15, 0},  {"rip", RIP, 16},
};

/* The gap is the flags and the segment registers. */
static const int8_t perf_slots[] = {
    RAX,     RBX,     RCX,     RDX,     RSI, RDI, RBP, RSP, RIP, NO_SLOT, NO_SLOT, NO_SLOT,
    NO_SLOT, NO_SLOT, NO_SLOT, NO_SLOT, R8,  R9,  R10, R11, R12, R13,     R14,     R15};

static const uint8_t exec_code[] = {
    0x58,                                     /* pop %rax */
    0x48, 0x89, 0xe6,                         /* mov %rsp, %rsi */
    0x48, 0x8d, 0x54, 0xc6, 0x08,             /* lea 8(%rsi,%rax,8), %rdx */
    0x48, 0x8d, 0x3d, 0x10, 0x00, 0x00, 0x00, /* lea path(%rip), %rdi */
    0x6a, 0x3b, 0x58, 0x0f, 0x05,             /* execve */
    0xbf, 0x7e, 0x00, 0x00, 0x00,             /* mov $126, %edi */
    0x6a, 0x3c, 0x58, 0x0f, 0x05,             /* exit */
    0xcc,
};

static const int8_t sigcontext[] = {R8,  R9,  R10, R11, R12, R13, R14, R15, RDI,
                                    RSI, RBP, RBX, RDX, RAX, RCX, RSP, RIP};

/* sp points at a ucontext, whose flags, link and stack come before the registers. */
static const struct signal_frame_layout signal_frames[] = {
    {15, 40, sigcontext, G_N_ELEMENTS(sigcontext)}, /* rt_sigreturn */
};

static const struct fiber_base fiber_bases[] = {
    {0,
     7,
     {0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24}}, /* makecontext: mov rsp, rbx; mov rdi, [rsp] */
    {1, 7, {0x90, 0xe8, -1, -1, -1, -1, 0x90}},   /* Go's goexit: nop; call; nop */
};

static const char *const stub_names[] = {"i386:x86-64", "x86_64", NULL};
static const struct stub_run stub_runs[] = {{0, RAX, 1}, {1, RBX, 1},  {2, RCX, 1},
                                            {3, RDX, 1}, {4, RSI, 13}, {0}};

const struct arch arch_x86_64 = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .format = {.word_size = 8},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = RIP,
    .sp_slot = RSP,
    .fp_slot = RBP,
    .preserved_slots = SLOT_BIT(RBX) | SLOT_BIT(RBP) | SLOT_BIT(R12) | SLOT_BIT(R13) |
                       SLOT_BIT(R14) | SLOT_BIT(R15),
    .prstatus_size = 27 * sizeof(uint64_t),
    .perf_slots = perf_slots,
    .perf_slot_count = G_N_ELEMENTS(perf_slots),
    .red_zone = 128,
    .decode = x86_decode,
    .instruction_alignment = 1,
    .find_jump = x86_find_jump,
    .calls = {.return_address_size = 8, .alignment = 16, .sizes = x86_call_sizes},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .fiber_bases = fiber_bases,
    .fiber_base_count = G_N_ELEMENTS(fiber_bases),
    .frame_chain = {.link_offset = 0, .return_offset = 8, .caller_sp_offset = 16},
    .syscalls = {.number_slot = RAX,
                 .exit_number = 60,
                 .argument_slots = {RDI, RSI, RDX, R10, R8, R9},
                 .result_slot = RAX,
                 .restart = {RESTART_BY_RESULT, .saved_index = 15},
                 .exec_code = {exec_code, sizeof exec_code}},
    .stub = {stub_names, stub_runs},
    .decode_plt = x86_decode_plt,
};
