#include "unwind/arch/x86.h"

/* Slots are the DWARF numbers. */
enum {
    EAX,
    ECX,
    EDX,
    EBX,
    ESP,
    EBP,
    ESI,
    EDI,
    EIP,
};

static const struct arch_register registers[] = {
    {"eax", EAX, 6}, {"ecx", ECX, 1}, {"edx", EDX, 2}, {"ebx", EBX, 0},  {"esp", ESP, 15},
    {"ebp", EBP, 5}, {"esi", ESI, 3}, {"edi", EDI, 4}, {"eip", EIP, 12},
};

static const int8_t perf_slots[] = {EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP, EIP};

/* After the four segment registers. The two gaps are the trap number and its error code. */
static const int8_t sigcontext[] = {EDI, ESI, EBP, ESP, EBX, EDX, ECX, EAX, NO_SLOT, NO_SLOT, EIP};

static const struct signal_frame_layout signal_frames[] = {
    /* sigreturn: the trampoline has popped the signal number, so sp points at the sigcontext. */
    {119, 16, sigcontext, G_N_ELEMENTS(sigcontext), .popped_size = 4},
    /* rt_sigreturn: three arguments, a siginfo, and the head of a ucontext come first. */
    {173, 12 + 128 + 20 + 16, sigcontext, G_N_ELEMENTS(sigcontext)},
};

static const struct fiber_base fiber_bases[] = {
    {0, 3, {0x8d, 0x24, 0x9c}},                 /* makecontext: lea esp, [esp + ebx * 4] */
    {1, 7, {0x90, 0xe8, -1, -1, -1, -1, 0x90}}, /* Go's goexit: nop; call; nop */
};

static const char *const stub_names[] = {"i386", "i686", NULL};
static const struct stub_run stub_runs[] = {{0, EAX, 9}, {0}};

const struct arch arch_i386 = {
    .name = "i386",
    .elf_machine = EM_386,
    .format = {.word_size = 4},
    .registers = registers,
    .register_count = G_N_ELEMENTS(registers),
    .pc_slot = EIP,
    .sp_slot = ESP,
    .fp_slot = EBP,
    .preserved_slots = SLOT_BIT(EBX) | SLOT_BIT(EBP) | SLOT_BIT(ESI) | SLOT_BIT(EDI),
    .prstatus_size = 17 * sizeof(uint32_t),
    .perf_slots = perf_slots,
    .perf_slot_count = G_N_ELEMENTS(perf_slots),
    /* Nothing is kept there, but in an epilogue the CFI still points at registers just popped. */
    .red_zone = 32,
    .decode = x86_decode,
    .instruction_alignment = 1,
    .find_jump = x86_find_jump,
    /* A function that returns a struct pops the pointer to it. */
    .calls = {.return_address_size = 4, .alignment = 16, .hidden_pop = 4, .sizes = x86_call_sizes},
    .frame_chain = {.link_offset = 0, .return_offset = 4, .caller_sp_offset = 8},
    .signal_frames = signal_frames,
    .signal_frame_count = G_N_ELEMENTS(signal_frames),
    .fiber_bases = fiber_bases,
    .fiber_base_count = G_N_ELEMENTS(fiber_bases),
    .syscalls = {.number_slot = EAX,
                 .exit_number = 1,
                 .argument_slots = {EBX, ECX, EDX, ESI, EDI, EBP},
                 .result_slot = EAX,
                 .restart = {RESTART_BY_RESULT, .saved_index = 11}},
    .stub = {stub_names, stub_runs},
    .decode_plt = x86_decode_plt,
};
