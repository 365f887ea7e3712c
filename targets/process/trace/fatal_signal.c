#include "targets/process/trace/fatal_signal.h"

#include "targets/process/procfs.h"

#include <signal.h>
#include <sys/ptrace.h>

static uint64_t bit(int signal) {
    return UINT64_C(1) << (signal - 1);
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
    uint64_t survived =
        procfs_status_mask(status->str, "SigCgt") | procfs_status_mask(status->str, "SigIgn");
    siginfo_t info;
    if (survived & bit(signal) || ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) != 0)
        return false;
    *crash = (struct crash){(int)procfs_status_number(status->str, "Tgid"),
                            tid,
                            signal,
                            info.si_code,
                            (uintptr_t)info.si_addr,
                            procfs_status_own_pid(status->str) == 1};
    /* An init dies only of its own faults. */
    return !crash->is_init || info.si_code > 0;
}
