#include "targets/process/trace/tracer.h"

#include "targets/process/procfs.h"
#include "targets/process/trace/restart.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SPIN_US = 60,
    SETTLE_PATIENCE_US = 200000, /* It may have been continued meanwhile. */
    WAKE_EVERY_NS = 10000000,
    WAIT_FLAGS = WEXITED | WSTOPPED | WNOWAIT | __WALL | __WNOTHREAD,
};

static _Thread_local struct tracer_host *host;

bool tracer_run(void *(*job)(void *), void *context) {
    pthread_t thread;
    return pthread_create(&thread, NULL, job, context) == 0 && pthread_join(thread, NULL) == 0;
}

void tracer_read_registers(struct tracee *tracee) {
    struct register_set set;
    if (!register_set_read(&set, tracee->tid))
        return; /* It has been killed, which the next wait will say. */
    tracee->state = TRACEE_STOPPED;
    tracee->arch = arch_for_prstatus(set.size);
    if (!tracee->arch)
        return;
    arch_read_prstatus(tracee->arch, (struct bytes){set.words, set.size}, &tracee->registers);
    if (!tracee->is_group_stopped)
        restart_broken_call(tracee, &set);
}

bool tracer_interrupt(int tid) {
    restart_prepare(tid);
    return ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0;
}

bool tracer_is_trap(const siginfo_t *event) {
    return event->si_code == CLD_TRAPPED || event->si_code == CLD_STOPPED;
}

int tracer_wait_status(const siginfo_t *event) {
    return event->si_code == CLD_EXITED ? W_EXITCODE(event->si_status, 0)
                                        : W_EXITCODE(0, event->si_status);
}

void tracer_collect(int tid) {
    siginfo_t event;
    waitid(P_PID, tid, &event, (WAIT_FLAGS & ~WNOWAIT) | WNOHANG);
}

/* `event` has only been peeked at. Collecting a signal stop would drop the signal, should we be
 * killed before passing it on. */
static void handle(struct tracee *tracee, const siginfo_t *event) {
    int tid = event->si_pid;
    if (tracer_is_trap(event) && event->si_status >> 8 != PTRACE_EVENT_STOP) {
        /* A signal came first, and any stop cancels an interrupt. */
        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
        ptrace(PTRACE_CONT, tid, NULL, (long)event->si_status);
        return;
    }
    tracer_collect(tid);
    if (!tracee)
        return;
    tracee->is_group_stopped = (event->si_status & 0xff) != SIGTRAP;
    if (tracer_is_trap(event))
        tracer_read_registers(tracee);
    else
        tracee->state = TRACEE_GONE;
}

static struct tracee *find(struct tracee **tracees, size_t count, int tid) {
    for (size_t i = 0; i < count; i++) {
        if (tracees[i]->tid == tid)
            return tracees[i];
    }
    return NULL;
}

bool tracer_peek(siginfo_t *event, bool may_block) {
    event->si_pid = 0;
    return waitid(P_ALL, 0, event, WAIT_FLAGS | (may_block ? 0 : WNOHANG)) == 0 &&
           event->si_pid != 0;
}

void tracer_attend(struct tracee **tracees, size_t count) {
    for (siginfo_t event; tracer_peek(&event, false);)
        handle(find(tracees, count, event.si_pid), &event);
}

/* True if the tracee has now stopped or gone. */
static bool poll_tracee(struct tracee *tracee, void (*on_stop)(struct tracee *)) {
    siginfo_t event = {0};
    if (waitid(P_PID, tracee->tid, &event, WAIT_FLAGS | WNOHANG) != 0)
        tracee->state = TRACEE_RENAMED;
    else if (event.si_pid != 0)
        handle(tracee, &event);
    if (tracee->state == TRACEE_STOPPED && on_stop)
        on_stop(tracee);
    return tracee->state != TRACEE_SEIZED;
}

bool tracer_is_due(struct tracee *tracee) {
    return tracee->state == TRACEE_FREE && (!tracee->may_stop || tracee->may_stop(tracee));
}

static void seize(struct tracee *tracee) {
    if (ptrace(PTRACE_SEIZE, tracee->tid, NULL, NULL) != 0) {
        tracee->state = errno == ESRCH ? TRACEE_GONE : TRACEE_REFUSED;
        return;
    }
    tracer_interrupt(tracee->tid);
    tracee->state = TRACEE_SEIZED;
}

/* The tracees that this thread is in the middle of seizing. */
static _Thread_local volatile bool is_seizing;
static _Thread_local struct tracee **volatile being_seized;
static _Thread_local volatile size_t being_seized_count;

/* PTRACE_SEIZE waits for an exec to finish. The exec waits for the threads that it has killed to be
 * collected, and those that we have seized already only we can collect. The kernel restarts the
 * call whatever the handler's flags, so the handler itself must break the deadlock. An exec
 * leaves no thread in a stop. */
static void on_wake(int signal_number) {
    (void)signal_number;
    int earlier_errno = errno;
    for (siginfo_t event; is_seizing && tracer_peek(&event, false) && !tracer_is_trap(&event);) {
        tracer_collect(event.si_pid);
        struct tracee *tracee = find(being_seized, being_seized_count, event.si_pid);
        if (tracee)
            tracee->state = TRACEE_GONE;
    }
    errno = earlier_errno;
}

static void allow_waking(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_wake}, NULL);
    sigset_t wake_signal;
    sigemptyset(&wake_signal);
    sigaddset(&wake_signal, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &wake_signal, NULL);
}

void tracer_become_host(struct tracer_host *new_host) {
    host = new_host;
    allow_waking();
}

void tracer_wake(pthread_t thread) {
    pthread_kill(thread, SIGRTMIN);
}

/* waitid has no timeout, so a timer interrupts it. */
static bool start_waking(timer_t *timer) {
    allow_waking();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    event._sigev_un._tid = gettid();
    struct itimerspec period = {{0, WAKE_EVERY_NS}, {0, WAKE_EVERY_NS}};
    return timer_create(CLOCK_MONOTONIC, &event, timer) == 0 &&
           timer_settime(*timer, 0, &period, NULL) == 0;
}

bool tracer_seize(int tid, long options) {
    timer_t timer;
    if (!start_waking(&timer))
        return false;
    is_seizing = true;
    int failure = ptrace(PTRACE_SEIZE, tid, NULL, options) == 0 ? 0 : errno;
    is_seizing = false;
    timer_delete(timer);
    errno = failure;
    return failure == 0;
}

static void await_event(struct tracee **tracees, size_t count) {
    siginfo_t event;
    if (!tracer_peek(&event, true))
        return;
    struct tracee *tracee = find(tracees, count, event.si_pid);
    if (!tracee || tracee->state != TRACEE_SEIZED)
        handle(tracee, &event);
}

static void await_stops(struct tracee **tracees, size_t count, void (*on_stop)(struct tracee *)) {
    for (int64_t last_progress = g_get_monotonic_time();;) {
        bool is_waiting = false;
        for (size_t i = 0; i < count; i++) {
            if (tracees[i]->state != TRACEE_SEIZED)
                continue;
            if (poll_tracee(tracees[i], on_stop))
                last_progress = g_get_monotonic_time();
            else
                is_waiting |= !tracees[i]->is_unlikely_to_stop;
        }
        int64_t waited = g_get_monotonic_time() - last_progress;
        if (!is_waiting || waited > TRACER_PATIENCE_US)
            return;
        if (waited > SPIN_US)
            await_event(tracees, count);
    }
}

void tracer_stop(struct tracee **tracees, size_t count, void (*on_stop)(struct tracee *)) {
    if (host) {
        host->stop(host, tracees, count, on_stop);
        return;
    }
    timer_t timer;
    if (!start_waking(&timer))
        return;
    being_seized = tracees;
    being_seized_count = count;
    is_seizing = true;
    for (size_t i = 0; i < count; i++) {
        if (tracer_is_due(tracees[i]))
            seize(tracees[i]);
    }
    is_seizing = false;
    await_stops(tracees, count, on_stop);
    timer_delete(timer);
}

void tracer_release(struct tracee *tracee) {
    if (tracee->state != TRACEE_STOPPED)
        return;
    if (host) {
        host->release(host, tracee);
    } else {
        restart_review(tracee, 0);
        ptrace(PTRACE_DETACH, tracee->tid, NULL, NULL);
    }
    tracee->state = TRACEE_RELEASED;
}

void tracer_settle(int process, struct tracee **tracees, size_t count) {
    int64_t deadline = g_get_monotonic_time() + SETTLE_PATIENCE_US;
    for (size_t i = 0; i < count; i++) {
        struct task_stat stat;
        while (tracees[i]->state == TRACEE_RELEASED && tracees[i]->is_group_stopped &&
               procfs_read_stat(process, tracees[i]->tid, &stat) && stat.state == THREAD_RUNNING &&
               g_get_monotonic_time() < deadline)
            g_usleep(SPIN_US);
    }
}
