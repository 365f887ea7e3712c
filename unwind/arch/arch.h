/* All that stackd knows about an architecture is one constant table. Nothing outside this folder
 * assumes a word size, a byte order or a register. */
#pragma once

#include "modules/elf/plt.h"
#include "unwind/arch/instruction.h"
#include "unwind/registers.h"

struct arch_register {
    const char *name;
    uint16_t column;        /* Its DWARF number. */
    uint8_t prstatus_index; /* Its place, in words, in the NT_PRSTATUS register set. */
};

/* How the ABI links frames. The offsets are from the chain's pointer. They also tell a scan where a
 * frame ends, given the word that holds its return address. */
struct frame_chain_layout {
    enum {
        CHAIN_RECORD,  /* The frame pointer points at a link and a return address. */
        CHAIN_BACK,    /* The word at sp points at the caller's frame, which has the address. */
        CHAIN_WINDOWS, /* Every frame has a register window; see struct register_window. */
        CHAIN_NONE,
    } kind;
    int link_offset;
    int return_offset;
    int caller_sp_offset;
    bool floats;           /* The return address may be anywhere in the frame. */
    uint64_t anchor_slots; /* Compilers use these as frame pointers too, with no record. */
};

/* The registers that a callee shifts out of sight. Their place in memory is at their own frame's
 * sp, but they get there only when the processor runs out of windows, or on a trap. */
struct register_window {
    int first_slot;
    int count; /* 0 if there are no windows. */
    int depth; /* How many callers' windows the processor can hold. */
};

enum {
    SYSCALL_ARGUMENTS = 6
};

/* How a tracer makes a thread repeat a system call that has failed with EINTR. */
struct syscall_restart {
    enum {
        RESTART_UNKNOWN,
        RESTART_BY_RESULT, /* The kernel looks at the result after the stop, and goes back. */
        RESTART_BY_REWIND, /* It has looked before, and the result is where an argument was. */
    } kind;
    /* Where NT_PRSTATUS has what the result replaced: the number, or else the first argument. If 0,
     * only /proc has that argument. */
    int saved_index;
    int number_regset; /* If not 0, /proc hides the argument until this has a number again. */
};

struct syscall_convention {
    int number_slot;
    int exit_number; /* Of the call that ends one thread. */
    int argument_slots[SYSCALL_ARGUMENTS];
    int result_slot;
    struct syscall_restart restart;
    /* For the entry of a program, with argc, argv and envp on the stack. It execs the path that
     * follows it, or exits with 126. Empty if there is none. */
    struct bytes exec_code;
};

struct call_convention {
    int return_address_size; /* The bytes that a call pushes. If none, it sets `link_slot`. */
    int link_slot;
    uint64_t link_carriers; /* That, and the registers by way of which it is saved. */
    int return_offset;      /* From the address that a call records to where it returns. */
    int stack_bias;         /* From sp to the address that it stands for. */
    int saves_below_sp;     /* The bytes there in which a function may save registers. */
    int alignment;          /* Of sp at a call to code that the compiler cannot see. */
    int hidden_pop;         /* The bytes of arguments that some callees pop for their callers. */
    const uint8_t *sizes;   /* Of call instructions, likeliest first. Ends with 0. */
    /* If a return address may have a signature above it: the widths that an address can have,
     * widest first. Ends with 0. */
    const uint8_t *address_widths;
};

/* Where the kernel saves the interrupted registers when it runs a signal handler. */
struct signal_frame_layout {
    int return_syscall;
    int offset;          /* From sp at that system call to the first register. */
    const int8_t *slots; /* One for each word from there; NO_SLOT for those that we skip. */
    size_t slot_count;
    bool is_indirect; /* `offset` leads to a pointer to the first register. */
    int popped_size;  /* By qemu's trampoline, before that system call. */
};

/* Code that a fiber's first function returns to, although no call precedes it. */
struct fiber_base {
    size_t size_before; /* How much of the pattern precedes the return address. */
    size_t size;
    int16_t pattern[8]; /* Bytes; -1 matches any. */
};

/* Adjoining slots that are in adjoining words of a reply. */
struct stub_run {
    int first_word;
    int first_slot;
    int count;
};

/* How stubs of the GDB remote protocol present the architecture. */
struct stub_layout {
    const char *const *names;    /* In target.xml. Ends with NULL. */
    const struct stub_run *runs; /* Of a "g" reply that no target.xml describes. Ends with zeros. */
};

struct arch {
    const char *name;
    uint16_t elf_machine;
    uint16_t other_elf_machine; /* Of a variant that unwinds alike, or 0. */
    struct data_format format;

    const struct arch_register *registers;
    int register_count;
    int pc_slot;
    int sp_slot;
    int fp_slot;
    uint64_t preserved_slots; /* Those that a callee must save and restore. */
    size_t prstatus_size;
    const int8_t *perf_slots; /* In the order of asm/perf_regs.h; NO_SLOT for those that we skip. */
    size_t perf_slot_count;
    size_t red_zone; /* Bytes below sp that may be in use. */

    instruction_decoder *decode;
    int instruction_alignment;
    bool has_data_in_code; /* Pools of constants lie between functions, and within them. */
    /* With two instruction sets: the register, and the bit of it, that picks the second. */
    int mode_slot;
    uint64_t mode_flag;
    jump_finder *find_jump; /* Only where compilers move cold code far away. */
    struct call_convention calls;
    struct frame_chain_layout frame_chain;
    struct register_window window;
    const struct signal_frame_layout *signal_frames;
    size_t signal_frame_count;
    const struct fiber_base *fiber_bases;
    size_t fiber_base_count;
    struct syscall_convention syscalls;
    struct stub_layout stub;
    plt_decoder *decode_plt;
};

/* Ends with NULL. */
extern const struct arch *const architectures[];

/* NULL if there is no such architecture. */
const struct arch *arch_for_elf(uint16_t machine, struct data_format format);

/* The first that a stub's target.xml names so. Others may have the name, in another byte order. */
const struct arch *arch_for_stub(const char *name);

/* The one whose NT_PRSTATUS register set has this size, among those in our own byte order. */
const struct arch *arch_for_prstatus(size_t size);

void arch_read_prstatus(const struct arch *arch, struct bytes prstatus,
                        struct registers *registers);

/* Hands over to the image's architecture. */
plt_decoder arch_decode_plt;

static inline bool arch_is(const struct arch *arch, uint16_t machine, struct data_format format) {
    return (arch->elf_machine == machine ||
            (machine != EM_NONE && arch->other_elf_machine == machine)) &&
           arch->format.word_size == format.word_size &&
           arch->format.big_endian == format.big_endian;
}

static inline bool arch_has_link_register(const struct arch *arch) {
    return arch->calls.return_address_size == 0;
}

/* From sp at a function's entry to its CFA. */
static inline int arch_entry_depth(const struct arch *arch) {
    return arch->calls.return_address_size + arch->calls.stack_bias;
}

/* The bit of a code address that picks the instruction set, or 0. */
static inline uint64_t arch_mode_mask(const struct arch *arch) {
    return arch->mode_flag != 0;
}

/* The lowest address of the stack that may be in use. */
static inline uint64_t arch_stack_floor(const struct arch *arch, uint64_t sp) {
    sp += arch->calls.stack_bias;
    return sp - MIN(sp, arch->red_zone);
}

/* NO_SLOT for a register that no walk needs. */
static inline int arch_slot(const struct arch *arch, uint64_t column) {
    if (column < (uint64_t)arch->register_count && arch->registers[column].column == column)
        return (int)column;
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (arch->registers[slot].column == column)
            return slot;
    }
    return NO_SLOT;
}
