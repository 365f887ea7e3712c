/* Looks at a blocked thread through /proc, without waking it.
 *
 * The `syscall` file gives sp, pc and the argument registers. The scheduler's counts for the
 * thread, its *mark*, are read before that and again after its stack is copied. If they are equal,
 * the thread has not run, so the registers and the bytes are of one instant. */
#pragma once

#include "targets/process/procfs.h"
#include "targets/process/trace/stop_effect.h"

enum probe_file {
    PROBE_MARK,
    PROBE_SYSCALL,
    PROBE_STAT,
    PROBE_NAME,
    PROBE_FILE_COUNT,
};

enum {
    PROBE_MARK_SIZE = 72
};

enum sighting {
    SEEN_BLOCKED,
    SEEN_RUNNING,
    SEEN_HIDDEN, /* The files are closed to us, though ptrace may not be. */
    SEEN_EXITED, /* It is a zombie. */
    SEEN_GONE,
};

struct probe {
    int process; /* The /proc/PID directory, which the probe borrows. */
    int tid;
    bool keeps_files; /* Set it for a thread that will be looked at again. */
    int files[PROBE_FILE_COUNT];
    char mark[PROBE_MARK_SIZE];
    bool has_fresh_mark; /* The mark was read last, and had changed. */
    bool is_restless;    /* It had run when it was last assumed to be asleep. */
    struct task_stat stat;
    struct registers registers;   /* None known unless it was blocked at `mark`. */
    struct system_call call;      /* With those. Its number is negative if there is none. */
    uint64_t sleep_id;            /* With those too. It changes whenever the thread has run. */
    enum stop_effect stop_effect; /* On the call that it was last seen blocked in. */
    const struct arch *arch;      /* Of `registers`. */
    uint64_t named_sleep_id;
    const char *restarted_call; /* In that sleep. */
};

void probe_init(struct probe *probe, int process, int tid);
void probe_deinit(struct probe *probe);

/* Updates `stat`, and `registers` if the thread is blocked. It assumes that a thread which was
 * asleep last time still is, so nothing is certain until `probe_confirm` says so. */
enum sighting probe_look(struct probe *probe, const struct arch *arch);

/* True if the thread has not run since its registers were read. */
bool probe_confirm(struct probe *probe);

bool probe_has_socket(const struct probe *probe, int descriptor);

/* Whether a stop could cut short the call that the thread is blocked in, or restart its timeout. */
bool probe_would_notice_stop(const struct probe *probe);

/* For a thread that was seen in `restart_syscall`, whose arguments are still those of the call that
 * it continues: that call's name. NULL if it is a plain sleep, or the thread has run since. */
const char *probe_restarted_call(struct probe *probe);

/* Reads another of the thread's files. It is empty if that fails. */
GString *probe_read(const struct probe *probe, const char *name);

/* Lets all probes together keep this many files open. Without it, they keep none. */
void probe_allow_open_files(size_t count);
