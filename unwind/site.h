/* What the code around a frame's pc says, whatever is on the stack. It is kept with the code, so a
 * warm frame takes one look-up. */
#pragma once

#include "unwind/code.h"

enum {
    NO_SYSCALL = -1,
    SYSCALL_IN_REGISTER = -2, /* Its number has already been loaded. */
};

/* A system call that the code runs straight into, as a signal trampoline does. */
struct syscall_ahead {
    int64_t number;
    int64_t sp_offset;
};

struct site {
    const struct cfi_row *table_row; /* NULL if the tables had none when the site was made. */
    uint64_t instruction_address;    /* The frame's current instruction; for a return, the call. */

    /* For a return address. */
    bool follows_call;
    bool follows_helper_call;     /* So every register that the callee left alone is still good. */
    bool may_be_returned_to;      /* It follows a call, or is one of the honest exceptions. */
    enum target_kind target_kind; /* A call to a PLT stub counts as one through the stub's slot. */
    uint64_t target;

    enum stack_base {
        BASE_NONE,
        BASE_OF_THREAD, /* The frame is the outermost of a thread. */
        BASE_OF_FIBER,
        BASE_OF_DETOUR, /* It has come from another stack, and does not record where in that. */
    } base;

    struct syscall_ahead syscall;
};

/* `address` is a return address, or else an instruction that is about to run. */
const struct site *site_of(const struct code *code, uint64_t address, bool is_return_address);

/* The same for an address that is in no known code. qemu and older kernels put trampolines there.
 */
struct syscall_ahead stray_syscall_ahead(const struct arch *arch, struct reader *memory,
                                         uint64_t runtime_address);

bool is_sigreturn(const struct arch *arch, int64_t syscall_number);
