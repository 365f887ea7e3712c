#include "targets/thread_signal.h"

#include <signal.h>

enum {
    NAMED_SIGNALS = 32
};

static const char *const usual_names[NAMED_SIGNALS] = {
    NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
    "SEGV", "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
    "TTOU", "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};

/* On SPARC and Alpha, Linux kept the numbers of SunOS and OSF/1. */
static const char *const bsd_names[NAMED_SIGNALS] = {
    NULL,   "HUP",  "INT",  "QUIT", "ILL",    "TRAP", "ABRT",  "EMT",  "FPE",  "KILL", "BUS",
    "SEGV", "SYS",  "PIPE", "ALRM", "TERM",   "URG",  "STOP",  "TSTP", "CONT", "CHLD", "TTIN",
    "TTOU", "POLL", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "PWR",  "USR1", "USR2"};

static const char *short_name(const struct arch *arch, int number) {
    uint16_t machine = arch->elf_machine;
    bool is_bsd = machine == EM_SPARC || machine == EM_SPARC32PLUS || machine == EM_SPARCV9 ||
                  machine == EM_ALPHA;
    return number < 0 || number >= NAMED_SIGNALS ? NULL
                                                 : (is_bsd ? bsd_names : usual_names)[number];
}

void thread_set_signal(struct thread *thread, const struct arch *arch, int number, int code,
                       uint64_t address) {
    static const char *const faults[] = {"ILL", "TRAP", "FPE", "BUS", "SEGV", NULL};
    const char *name = short_name(arch, number);
    if (name)
        g_snprintf(thread->signal, sizeof thread->signal, "SIG%s", name);
    else
        g_snprintf(thread->signal, sizeof thread->signal, "signal %d", number);
    /* A signal that a process sent has the sender's ids there. With SI_KERNEL, as after a general
     * protection fault, the processor gave no address, and 0 would pass for a null pointer. */
    thread->has_fault_address =
        name && g_strv_contains(faults, name) && code > 0 && code < SI_KERNEL;
    thread->fault_address = address;
}

/* si_errno comes second, and the union starts at the next whole word after si_code. */
void thread_read_siginfo(struct thread *thread, const struct arch *arch, struct cursor *siginfo) {
    int number = (int)cursor_signed(siginfo, 4);
    cursor_seek(siginfo, 8);
    int code = (int)cursor_signed(siginfo, 4);
    cursor_bytes(siginfo, -siginfo->position % siginfo->format.word_size);
    struct thread described = {0};
    thread_set_signal(&described, arch, number, code, cursor_word(siginfo));
    if (siginfo->failed || strcmp(described.signal, thread->signal) != 0)
        return;
    thread->has_fault_address = described.has_fault_address;
    thread->fault_address = described.fault_address;
}
