#include "targets/process/trace/catcher_events.h"

#include "support/scoped.h"
#include "targets/process/procfs.h"
#include "targets/process/trace/exemption.h"
#include "targets/process/trace/restart.h"

#include <errno.h>
#include <sys/ptrace.h>

enum {
    POLL_US = 20,
    MAX_ROUNDS = 1000,
};

bool catcher_seize(const struct catcher *catcher, int tid) {
    long children =
        catcher->options.follows_children ? PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK : 0;
    return tracer_seize(tid, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | children);
}

/* Any stop cancels an interrupt. */
static void pass_on(struct catcher *catcher, int tid, long signal) {
    if (parking_wants(&catcher->parking, tid))
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    ptrace(PTRACE_CONT, tid, NULL, signal);
}

/* The stop is collected only if the thread is to stay in it. That would drop the signal, should we
 * be killed, so a spare is first left pending. */
static void handle_signal(struct catcher *catcher, int tid, int signal) {
    struct crash crash;
    if (!signal_is_crash(tid, signal, &crash)) {
        /* An ignored signal breaks a system call only because the thread is traced. */
        struct tracee tracee = {tid};
        tracer_read_registers(&tracee);
        restart_review(&tracee, signal);
        pass_on(catcher, tid, signal);
        return;
    }
    struct hold *hold = parking_hold(&catcher->parking, crash.pid);
    if (!hold->crash.tid)
        hold->crash = crash;
    tgkill(crash.pid, tid, signal);
    tracer_collect(tid);
    parking_admit(&catcher->parking, tid, false);
}

static void handle_exec(struct catcher *catcher, int pid) {
    tracer_collect(pid); /* Until then, ptrace refuses a thread whose id has changed. */
    unsigned long former_tid = pid;
    ptrace(PTRACE_GETEVENTMSG, pid, NULL, &former_tid);
    parking_forget(&catcher->parking, (int)former_tid);
    parking_forget(&catcher->parking, pid);
    enum exemption exemption = exemption_of(pid, catcher->exemptions);
    if (exemption == EXEMPT_NOT ||
        (exemption == EXEMPT_DEBUGGER && !catcher->options.follows_children)) {
        pass_on(catcher, pid, 0);
        return;
    }
    if (catcher->options.on_let_go)
        catcher->options.on_let_go(catcher->options.context, pid, exemption);
    if (exemption == EXEMPT_PRIVILEGED)
        exemption_repeat_exec(pid);
    struct hold *hold = parking_find_hold(&catcher->parking, pid);
    catcher->is_let_go |= pid == catcher->pid;
    if (hold) {
        hold->lets_go = true;
        pass_on(catcher, pid, 0);
    } else {
        ptrace(PTRACE_DETACH, pid, NULL, NULL);
    }
}

static void handle_stop(struct catcher *catcher, int tid, int signal) {
    /* A clone is traced even if it is a process of its own. */
    if (!catcher->options.follows_children && !thread_is_of_process(tid, catcher->pid)) {
        ptrace(PTRACE_DETACH, tid, NULL, NULL);
        return;
    }
    tracer_collect(tid);
    parking_admit(&catcher->parking, tid, signal != SIGTRAP);
}

static void handle_event(struct catcher *catcher, const siginfo_t *event) {
    int tid = event->si_pid;
    int signal = event->si_status & 0xff;
    int kind = event->si_status >> 8;
    if (!tracer_is_trap(event)) {
        catcher->options.on_death(catcher->options.context, tid, tracer_wait_status(event));
        parking_forget(&catcher->parking, tid);
        tracer_collect(tid);
    } else if (kind == 0) {
        handle_signal(catcher, tid, signal);
    } else if (kind == PTRACE_EVENT_STOP) {
        handle_stop(catcher, tid, signal);
    } else if (kind == PTRACE_EVENT_EXEC) {
        handle_exec(catcher, tid);
    } else {
        pass_on(catcher, tid, 0);
    }
}

/* A thread that was born while its creator was being seized is not traced yet. */
static void ask_to_stop(struct catcher *catcher, struct tracee *tracee) {
    int tid = tracee->tid;
    if (parking_find(&catcher->parking, tid) || tracer_interrupt(tid) ||
        (catcher_seize(catcher, tid) && tracer_interrupt(tid))) {
        tracee->state = TRACEE_SEIZED;
        g_hash_table_insert(catcher->parking.wanted, GINT_TO_POINTER(tid), tracee);
    } else {
        tracee->state = errno == ESRCH ? TRACEE_GONE : TRACEE_REFUSED;
    }
}

/* True if the tracee is still awaited. */
static bool poll_tracee(struct catcher *catcher, struct tracee *tracee,
                        void (*on_stop)(struct tracee *)) {
    if (tracee->state != TRACEE_SEIZED)
        return false;
    const struct tracee *parked = parking_find(&catcher->parking, tracee->tid);
    if (!parked)
        return !tracee->is_unlikely_to_stop;
    tracee->state = TRACEE_STOPPED;
    tracee->is_group_stopped = parked->is_group_stopped;
    tracee->arch = parked->arch;
    tracee->registers = parked->registers;
    if (on_stop)
        on_stop(tracee);
    return false;
}

static void stop(struct tracer_host *host, struct tracee **tracees, size_t count,
                 void (*on_stop)(struct tracee *)) {
    struct catcher *catcher = (struct catcher *)host;
    for (size_t i = 0; i < count; i++) {
        if (tracer_is_due(tracees[i]))
            ask_to_stop(catcher, tracees[i]);
    }
    size_t earlier_count = 0;
    for (int64_t deadline = 0;;) {
        size_t awaited_count = 0;
        for (size_t i = 0; i < count; i++)
            awaited_count += poll_tracee(catcher, tracees[i], on_stop);
        if (awaited_count != earlier_count)
            deadline = g_get_monotonic_time() + TRACER_PATIENCE_US;
        earlier_count = awaited_count;
        if (awaited_count == 0 || g_get_monotonic_time() > deadline)
            break;
        siginfo_t event;
        if (tracer_peek(&event, false))
            handle_event(catcher, &event);
        else
            g_usleep(POLL_US);
    }
    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->state == TRACEE_SEIZED)
            parking_release(&catcher->parking, tracees[i]->tid);
    }
}

static void release(struct tracer_host *host, struct tracee *tracee) {
    parking_release(&((struct catcher *)host)->parking, tracee->tid);
}

/* Those threads that have neither stopped nor been asked to. */
static GPtrArray *list_unasked(struct catcher *catcher, int process, GHashTable *asked) {
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    GPtrArray *tracees = g_ptr_array_new_with_free_func(g_free);
    procfs_list_threads(process, tids);
    for (size_t i = 0; i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        struct task_stat stat;
        if (parking_find(&catcher->parking, tid) || !procfs_read_stat(process, tid, &stat) ||
            stat.state == THREAD_EXITED || !g_hash_table_add(asked, GINT_TO_POINTER(tid)))
            continue;
        struct tracee tracee = {tid, .is_unlikely_to_stop = stat.state == THREAD_UNINTERRUPTIBLE};
        g_ptr_array_add(tracees, g_memdup2(&tracee, sizeof tracee));
    }
    return tracees;
}

void catcher_settle(struct catcher *catcher, int pid) {
    SCOPED_DESCRIPTOR process = procfs_open(pid);
    g_autoptr(GHashTable) asked = g_hash_table_new(NULL, NULL);
    for (int round = 0; round < MAX_ROUNDS && parking_find_hold(&catcher->parking, pid); round++) {
        g_autoptr(GPtrArray) tracees = list_unasked(catcher, process, asked);
        if (tracees->len == 0)
            return;
        tracer_stop((struct tracee **)tracees->pdata, tracees->len, NULL);
        for (size_t i = 0; i < tracees->len; i++) {
            struct tracee *tracee = tracees->pdata[i];
            if (tracee->state == TRACEE_GONE) /* After an exec, another thread has its id. */
                g_hash_table_remove(asked, GINT_TO_POINTER(tracee->tid));
            tracer_release(tracee);
        }
    }
}

static struct hold *find_unannounced(const struct catcher *catcher) {
    for (GSList *item = catcher->parking.holds; item; item = item->next) {
        struct hold *hold = item->data;
        if (hold->crash.tid && !hold->is_announced)
            return hold;
    }
    return NULL;
}

void catcher_announce(struct catcher *catcher) {
    for (struct hold *hold; (hold = find_unannounced(catcher));) {
        int pid = hold->pid;
        catcher_settle(catcher, pid);
        hold = parking_find_hold(&catcher->parking, pid); /* It may have been killed meanwhile. */
        if (hold && hold->crash.tid) {
            hold->is_announced = true;
            catcher->options.on_crash(catcher->options.context, &hold->crash);
        }
    }
}

static void handle(struct resident *resident, const siginfo_t *event) {
    handle_event((struct catcher *)resident, event);
    catcher_announce((struct catcher *)resident);
}

void catcher_events_init(struct catcher *catcher) {
    catcher->resident = (struct resident){{stop, release}, handle};
}
