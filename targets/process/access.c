#include "targets/process/access.h"

#include "targets/process/procfs.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define AS_ROOT "run stackd as root"

static void explain_denial(const struct access_facts *facts, GString *why) {
    bool may_trace_any = facts->our_capabilities >> CAP_SYS_PTRACE & 1;
    if (facts->is_ourselves)
        g_string_append(why, "it is this stackd itself. Use another stackd");
    else if (facts->yama_scope >= 3)
        g_string_append(why, "Yama forbids all tracing until the next boot "
                             "(kernel.yama.ptrace_scope is 3). Lower that setting and reboot");
    else if (!may_trace_any && facts->our_uid == 0)
        g_string_append(why, "stackd runs as root but lacks the capability CAP_SYS_PTRACE. In a "
                             "container, add it with --cap-add=SYS_PTRACE");
    else if (!may_trace_any && facts->their_uid != facts->our_uid)
        g_string_append_printf(why,
                               "it belongs to another user (uid %u; stackd has uid %u). Run stackd "
                               "as that user, or as root",
                               facts->their_uid, facts->our_uid);
    else if (!may_trace_any && !facts->is_same_group)
        g_string_append(why, "it runs with another group id. Match that, or " AS_ROOT);
    else if (!may_trace_any && (facts->their_capabilities & ~facts->our_capabilities))
        g_string_append(why, "it has capabilities that stackd lacks, so " AS_ROOT);
    else if (!may_trace_any && !facts->is_dumpable)
        g_string_append(why, "it is not dumpable (it is setuid or asked not to be), so " AS_ROOT);
    else if (!may_trace_any && facts->yama_scope > 0)
        g_string_append_printf(why,
                               "Yama restricts tracing (kernel.yama.ptrace_scope is %d). Use "
                               "`sudo sysctl kernel.yama.ptrace_scope=0`, or " AS_ROOT,
                               facts->yama_scope);
    else
        g_string_append(why, "a security policy forbids it (seccomp, SELinux, AppArmor or a user "
                             "namespace). Run stackd outside the sandbox");
}

void access_explain(const struct access_facts *facts, struct error *error) {
    if (facts->tracer_pid != 0) {
        error_format(error, ERROR_ALREADY_TRACED,
                     "process %d is already traced by tracer PID %d, so its running threads cannot "
                     "be stopped. Interrupt it in that debugger, or detach that",
                     facts->pid, facts->tracer_pid);
        return;
    }
    g_autoptr(GString) why = g_string_new(NULL);
    explain_denial(facts, why);
    error_format(error, ERROR_PERMISSION_DENIED, "no access to process %d: %s", facts->pid,
                 why->str);
}

/* Of the real, effective and saved ids, one that is not `ours`; or else `ours`. */
static unsigned other_id(const char *field, unsigned ours) {
    char *next = (char *)field;
    for (int i = 0; i < 3 && *next; i++) {
        unsigned id = strtoul(next, &next, 10);
        if (id != ours)
            return id;
    }
    return ours;
}

void access_explain_refusal(int process, int pid, int tid, bool was_stop, struct error *error) {
    struct access_facts facts = {.pid = pid, .our_uid = geteuid(), .is_ourselves = pid == getpid()};
    g_autoptr(GString) text = g_string_new(NULL);
    file_read_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", text);
    facts.yama_scope = (int)strtol(text->str, NULL, 10);
    file_read_at(AT_FDCWD, "/proc/self/status", text);
    facts.our_capabilities = procfs_status_mask(text->str, "CapEff");

    char path[32];
    snprintf(path, sizeof path, "task/%d/status", tid);
    file_read_at(process, path, text);
    if (was_stop)
        facts.tracer_pid = (int)procfs_status_number(text->str, "TracerPid");
    facts.their_uid = other_id(procfs_status_field(text->str, "Uid"), facts.our_uid);
    facts.is_same_group = other_id(procfs_status_field(text->str, "Gid"), getegid()) == getegid();
    facts.their_capabilities = procfs_status_mask(text->str, "CapPrm");
    struct stat status; /* The files of a process that is not dumpable belong to root. */
    facts.is_dumpable = fstatat(process, path, &status, 0) == 0 && status.st_uid == facts.their_uid;
    access_explain(&facts, error);
}
