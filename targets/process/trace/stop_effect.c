#include "targets/process/trace/stop_effect.h"

#include "targets/process/call_names.h"

#include <sys/socket.h>

/* In the order of strcmp. */
static const struct fragile_call {
    const char *name;
    enum {
        TIMEOUT_NEVER,
        TIMEOUT_MILLISECONDS, /* None if the argument is negative. */
        TIMEOUT_POINTER,      /* None if the argument is null. */
        TIMEOUT_ON_SOCKET,    /* It may be set on the socket. */
        TIMEOUT_IF_SOCKET,    /* Likewise, if the descriptor is of one. */
        TRANSFER_ALWAYS,      /* As on a socket; and it returns early if it has moved some bytes. */
        TRANSFER_IF_WAITALL,  /* Likewise, if the argument has MSG_WAITALL. */
    } kind;
    int argument;
} fragile_calls[] = {
    {"accept", TIMEOUT_ON_SOCKET},
    {"accept4", TIMEOUT_ON_SOCKET},
    {"connect", TIMEOUT_ON_SOCKET},
    {"epoll_pwait", TIMEOUT_MILLISECONDS, 3},
    {"epoll_pwait2", TIMEOUT_POINTER, 3},
    {"epoll_wait", TIMEOUT_MILLISECONDS, 3},
    {"io_getevents", TIMEOUT_POINTER, 4},
    {"io_uring_enter", TIMEOUT_POINTER, 4},
    {"ipc", TIMEOUT_POINTER, 5},
    {"pwritev2", TRANSFER_ALWAYS},
    {"read", TIMEOUT_IF_SOCKET},
    {"readv", TIMEOUT_IF_SOCKET},
    {"recv", TRANSFER_IF_WAITALL, 3},
    {"recvfrom", TRANSFER_IF_WAITALL, 3},
    {"recvmmsg", TIMEOUT_ON_SOCKET},
    {"recvmmsg_time64", TIMEOUT_ON_SOCKET},
    {"recvmsg", TRANSFER_IF_WAITALL, 2},
    {"rt_sigtimedwait", TIMEOUT_POINTER, 2},
    {"rt_sigtimedwait_time64", TIMEOUT_POINTER, 2},
    {"semop", TIMEOUT_NEVER},
    {"semtimedop", TIMEOUT_POINTER, 3},
    {"semtimedop_time64", TIMEOUT_POINTER, 3},
    {"send", TRANSFER_ALWAYS},
    {"sendfile", TRANSFER_ALWAYS},
    {"sendfile64", TRANSFER_ALWAYS},
    {"sendmmsg", TRANSFER_ALWAYS},
    {"sendmsg", TRANSFER_ALWAYS},
    {"sendto", TRANSFER_ALWAYS},
    {"socketcall", TIMEOUT_ON_SOCKET},
    {"splice", TRANSFER_ALWAYS},
    {"write", TRANSFER_ALWAYS},
    {"writev", TRANSFER_ALWAYS},
};

static int compare_name(const void *name, const void *call) {
    return strcmp(name, ((const struct fragile_call *)call)->name);
}

enum stop_effect stop_effect_on(const struct arch *arch, int64_t syscall_number,
                                const struct registers *registers) {
    const struct fragile_call *call =
        bsearch(call_name_of_number(arch, syscall_number), fragile_calls,
                G_N_ELEMENTS(fragile_calls), sizeof *call, compare_name);
    if (!call)
        return STOP_GOES_UNNOTICED;
    uint64_t argument = registers->values[arch->syscalls.argument_slots[call->argument]];
    if (call->kind == TRANSFER_ALWAYS ||
        (call->kind == TRANSFER_IF_WAITALL && argument & MSG_WAITALL))
        return STOP_CUTS_TRANSFER;
    if (call->kind == TIMEOUT_IF_SOCKET)
        return STOP_RESETS_SOCKET_TIMEOUT;
    bool is_endless = call->kind == TIMEOUT_NEVER ||
                      (call->kind == TIMEOUT_MILLISECONDS && (int32_t)argument < 0) ||
                      (call->kind == TIMEOUT_POINTER && argument == 0);
    return is_endless ? STOP_NEEDS_RESTART : STOP_RESETS_TIMEOUT;
}
