/* All that stackd knows about an architecture is one constant table. Nothing outside this folder
 * assumes a word size, a byte order or a register. */
#pragma once

#include "modules/plt.h"
#include "unwind/arch/instruction.h"
#include "unwind/registers.h"

struct arch_register {
    const char *name;
    uint16_t column;        /* Its DWARF number. */
    uint8_t prstatus_index; /* Its place, in words, in the NT_PRSTATUS register set. */
};

/* Where a frame that has a frame pointer keeps its links, as offsets from that pointer. */
struct frame_chain_layout {
    int link_offset;
    int return_offset;
    int caller_sp_offset;
};

/* A system call that fails with EINTR after a mere stop, where most restart. */
struct fragile_syscall {
    int number;
    enum {
        TIMEOUT_NEVER,
        TIMEOUT_MILLISECONDS, /* None if the argument is negative. */
        TIMEOUT_POINTER,      /* None if the argument is null. */
        TIMEOUT_ON_SOCKET,    /* It may be set on the socket. */
        TIMEOUT_IF_SOCKET,    /* Likewise, if the argument is the descriptor of one. */
        TRANSFER_ALWAYS,      /* As on a socket; and it returns early if it has moved some bytes. */
        TRANSFER_IF_WAITALL,  /* Likewise, if the argument has MSG_WAITALL. */
    } timeout;
    int timeout_argument;
};

enum {
    SYSCALL_ARGUMENTS = 6
};

struct syscall_convention {
    int number_slot;
    int exit_number; /* Of the call that ends one thread. */
    int argument_slots[SYSCALL_ARGUMENTS];
    int result_slot;
    int number_index; /* In the NT_PRSTATUS register set. */
    const struct fragile_syscall *fragile;
    size_t fragile_count;
};

struct call_convention {
    int return_address_size; /* The bytes that a call pushes. */
    int alignment;           /* Of sp at a call to code that the compiler cannot see. */
    int hidden_pop;          /* The bytes of arguments that some callees pop for their callers. */
    const uint8_t *sizes;    /* Of call instructions, likeliest first. Ends with 0. */
};

/* Where the kernel saves the interrupted registers when it runs a signal handler. */
struct signal_frame_layout {
    int return_syscall;
    int offset;          /* From sp at that system call to the first register. */
    const int8_t *slots; /* One for each word from there; NO_SLOT for those that we skip. */
    size_t slot_count;
};

/* Code that a fiber's first function returns to, although no call precedes it. */
struct fiber_base {
    size_t size_before; /* How much of the pattern precedes the return address. */
    size_t size;
    int16_t pattern[8]; /* Bytes; -1 matches any. */
};

/* How stubs of the GDB remote protocol present the architecture. */
struct stub_layout {
    const char *const *names; /* In target.xml. Ends with NULL. */
    const int8_t *slots;      /* Of the first words of a "g" reply that no target.xml describes. */
    size_t slot_count;
};

struct arch {
    const char *name;
    uint16_t elf_machine;
    struct data_format format;

    const struct arch_register *registers;
    int register_count;
    int pc_slot;
    int sp_slot;
    int fp_slot;
    uint64_t preserved_slots; /* Those that a callee must save and restore. */
    size_t prstatus_size;
    size_t red_zone; /* Bytes below sp that may be in use. */

    instruction_decoder *decode;
    jump_finder *find_jump;
    struct call_convention calls;
    struct frame_chain_layout frame_chain;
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

/* The one that a stub's target.xml names so. */
const struct arch *arch_for_stub(const char *name);

/* The one whose NT_PRSTATUS register set has this size. */
const struct arch *arch_for_prstatus(size_t size);

void arch_read_prstatus(const struct arch *arch, struct bytes prstatus,
                        struct registers *registers);

enum stop_effect {
    STOP_GOES_UNNOTICED,
    STOP_NEEDS_RESTART,
    STOP_RESETS_TIMEOUT,        /* It needs a restart, which starts its timeout afresh. */
    STOP_RESETS_SOCKET_TIMEOUT, /* So it does, if the first argument is a socket. */
    STOP_CUTS_TRANSFER,         /* So it may; or the call returns a short count. */
};

/* What a stop does to a thread that is blocked in this system call, with these arguments. */
enum stop_effect arch_stop_effect(const struct arch *arch, int64_t syscall_number,
                                  const struct registers *registers);

/* Hands over to the image's architecture. */
plt_decoder arch_decode_plt;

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
