#include "targets/process/trace/fatal_signal.h"

#include "targets/process/procfs.h"

#include <signal.h>
#include <sys/ptrace.h>

static uint64_t bit(int signal) {
    return UINT64_C(1) << (signal - 1);
}

/* The last of the ids is the one in the innermost namespace. */
static bool is_init(const char *status) {
    const char *ids = procfs_status_field(status, "NStgid");
    size_t length = strcspn(ids, "\n");
    return length >= 2 && strncmp(ids + length - 2, "\t1", 2) == 0;
}

/* If a fault's signal is blocked or ignored, the kernel has reset it to the default by now. */
bool signal_is_crash(int tid, int signal, struct crash *crash) {
    uint64_t dumping = bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGABRT) |
                       bit(SIGTRAP) | bit(SIGSYS) | bit(SIGQUIT) | bit(SIGXCPU) | bit(SIGXFSZ);
    if (signal >= SIGRTMIN || !(dumping & bit(signal)))
        return false;
    g_autoptr(GString) status = g_string_new(NULL);
    if (!procfs_read_file(tid, "status", status))
        return false;
    uint64_t survived = strtoull(procfs_status_field(status->str, "SigCgt"), NULL, 16) |
                        strtoull(procfs_status_field(status->str, "SigIgn"), NULL, 16);
    siginfo_t info;
    if (survived & bit(signal) || ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) != 0)
        return false;
    *crash = (struct crash){(int)strtol(procfs_status_field(status->str, "Tgid"), NULL, 10),
                            tid,
                            signal,
                            info.si_code,
                            (uintptr_t)info.si_addr,
                            is_init(status->str)};
    /* An init dies only of its own faults. */
    return !crash->is_init || info.si_code > 0;
}
