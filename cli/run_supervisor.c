#include "cli/run_supervisor.h"

#include "support/scoped.h"
#include "targets/process/procfs.h"
#include "targets/process/trace/control.h"
#include "targets/process/tree.h"

#include <sys/wait.h>

enum {
    POLL_US = 2000,
    KILL_EVERY_US = 50000,
    KILL_PATIENCE_US = 5 * G_USEC_PER_SEC,
    STOP_PATIENCE_US = G_USEC_PER_SEC, /* The command may never stop. */
    CHILD_FLAGS = WEXITED | WNOHANG | __WALL | __WNOTHREAD,
};

/* Called before the process is collected, by whichever thread is to do that. */
static void on_death(void *context, int pid, int wait_status) {
    struct supervisor *supervisor = context;
    SCOPED_LOCK(&supervisor->lock);
    if (pid != supervisor->launch.pid || supervisor->has_ended)
        return;
    supervisor->has_ended = true;
    supervisor->wait_status = wait_status;
    pthread_kill(supervisor->thread, SIGCHLD);
}

static void on_crash(void *supervisor, const struct crash *crash) {
    reporter_add_crash(((struct supervisor *)supervisor)->reporter, crash);
}

static void on_let_go(void *context, int pid, enum exemption exemption) {
    struct supervisor *supervisor = context;
    SCOPED_DESCRIPTOR process = procfs_open(pid);
    struct task_stat stat;
    if (!procfs_read_stat(process, pid, &stat))
        return;
    SCOPED_LOCK(&supervisor->lock);
    supervisor->untraced.count++;
    supervisor->untraced.reason = exemption;
    g_strlcpy(supervisor->untraced.name, stat.name, sizeof supervisor->untraced.name);
}

struct untraced supervisor_untraced(struct supervisor *supervisor) {
    SCOPED_LOCK(&supervisor->lock);
    return supervisor->untraced;
}

static bool has_ended(struct supervisor *supervisor) {
    SCOPED_LOCK(&supervisor->lock);
    return supervisor->has_ended;
}

bool supervisor_start(struct supervisor *supervisor, bool catches, struct error *error) {
    supervisor->thread = pthread_self();
    pthread_mutex_init(&supervisor->lock, NULL);
    if (catches) {
        SCOPED_DESCRIPTOR process = procfs_open(supervisor->launch.pid);
        struct catcher_options options = {true, on_crash, on_death, supervisor, on_let_go};
        if (tree_check_procfs(error))
            supervisor->catcher = catcher_create(supervisor->launch.pid, process, &options, error);
        if (!supervisor->catcher) {
            kill(supervisor->launch.pid, SIGKILL);
            struct error cause = *error;
            return FAIL(error, cause.kind, "cannot trace the command for --catch: %s",
                        cause.message);
        }
        control_use_tree_catcher(supervisor->catcher);
    }
    close(supervisor->launch.gate);
    reporter_start(supervisor->reporter, supervisor->catcher);
    return true;
}

/* A parent sees the stops of a child that another of its threads traces. Those are that thread's to
 * collect, and they hide what lies behind them: false means that this must soon be tried again. */
static bool collect_children(struct supervisor *supervisor) {
    for (;;) {
        siginfo_t event = {0};
        supervisor->has_children = waitid(P_ALL, 0, &event, CHILD_FLAGS | WNOWAIT) == 0;
        if (event.si_pid == 0 || tracer_is_trap(&event))
            return event.si_pid == 0;
        on_death(supervisor, event.si_pid, tracer_wait_status(&event));
        waitid(P_PID, event.si_pid, &event, CHILD_FLAGS);
    }
}

static void signal_command(struct supervisor *supervisor, int signal) {
    SCOPED_LOCK(&supervisor->lock);
    if (!supervisor->has_ended)
        kill(supervisor->launch.pid, signal);
}

/* Signals the command, and those of its tree that are in one of two process groups; or, with a
 * `group` of -1, all of them. */
static void signal_tree(struct supervisor *supervisor, int signal, int group, int other_group) {
    g_autoptr(GArray) members = tree_list(getpid());
    int command = has_ended(supervisor) ? 0 : supervisor->launch.pid;
    signal_command(supervisor, signal);
    for (size_t i = 0; i < members->len; i++) {
        const struct tree_member *member = &g_array_index(members, struct tree_member, i);
        int its_group = getpgid(member->pid);
        if (member->pid != command && (group < 0 || its_group == group || its_group == other_group))
            tree_member_signal(member, signal);
    }
}

static void signal_all(struct supervisor *supervisor, int signal) {
    signal_tree(supervisor, signal, -1, -1);
}

static void take_signal(struct supervisor *supervisor, const siginfo_t *signal) {
    int number = signal->si_signo;
    int command = supervisor->launch.pid;
    supervisor->has_alarm |= number == SIGALRM;
    bool is_job_control = number == SIGCONT || (number >= SIGTSTP && number <= SIGTTOU);
    if (is_job_control) {
        supervisor->stop_signal = number == SIGCONT ? 0 : number;
        supervisor->stop_deadline = g_get_monotonic_time() + STOP_PATIENCE_US;
    }
    if (number == SIGCHLD || number == SIGALRM || !launch_should_forward(signal, command))
        return;
    bool is_for_group = is_job_control || number == SIGTERM || number == SIGINT ||
                        number == SIGHUP || number == SIGQUIT || number == SIGWINCH;
    if (!is_for_group)
        signal_command(supervisor, number);
    else /* The command may have begun a group of its own. */
        signal_tree(supervisor, number, signal->si_code == SI_KERNEL ? command : getpgrp(),
                    command);
}

static bool is_command_stopped(const struct supervisor *supervisor) {
    int pid = supervisor->launch.pid;
    SCOPED_DESCRIPTOR process = procfs_open(pid);
    struct task_stat stat;
    return (procfs_read_stat(process, pid, &stat) && stat.state == THREAD_STOPPED) ||
           (supervisor->catcher && catcher_is_group_stopped(supervisor->catcher, pid));
}

/* The shell takes the terminal back when we stop. So the command, which may have to put the
 * terminal right and cannot take a signal while its tracer is stopped, goes first. */
static void follow_stop(struct supervisor *supervisor) {
    if (is_command_stopped(supervisor)) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, supervisor->stop_signal);
        raise(supervisor->stop_signal);
        pthread_sigmask(SIG_UNBLOCK, &only, NULL);
        pthread_sigmask(SIG_BLOCK, &only, NULL);
    } else if (g_get_monotonic_time() < supervisor->stop_deadline) {
        return;
    }
    supervisor->stop_signal = 0;
}

/* False if the deadline comes first. */
static bool serve_until(struct supervisor *supervisor, bool (*is_done)(struct supervisor *),
                        int64_t deadline) {
    for (;;) {
        bool must_poll = !collect_children(supervisor) || supervisor->stop_signal;
        int64_t left = deadline - g_get_monotonic_time();
        if (is_done(supervisor) || left <= 0)
            return is_done(supervisor);
        left = must_poll ? MIN(left, POLL_US) : left;
        struct timespec timeout = {left / G_USEC_PER_SEC, left % G_USEC_PER_SEC * 1000};
        siginfo_t signal;
        if (sigtimedwait(&supervisor->launch.awaited, &signal, &timeout) > 0)
            take_signal(supervisor, &signal);
        else if (supervisor->stop_signal)
            follow_stop(supervisor);
    }
}

static bool has_ended_or_alarm(struct supervisor *supervisor) {
    return has_ended(supervisor) || supervisor->has_alarm;
}

bool supervisor_await_command(struct supervisor *supervisor, int64_t deadline) {
    serve_until(supervisor, has_ended_or_alarm, deadline);
    return has_ended(supervisor);
}

static bool has_reported(struct supervisor *supervisor) {
    return !reporter_is_busy(supervisor->reporter);
}

void supervisor_await_reporter(struct supervisor *supervisor) {
    while (!serve_until(supervisor, has_reported, g_get_monotonic_time() + G_USEC_PER_SEC))
        continue;
}

static bool is_alone(struct supervisor *supervisor) {
    return !supervisor->has_children;
}

bool supervisor_end_tree(struct supervisor *supervisor, int64_t grace_us) {
    signal_all(supervisor, SIGTERM);
    signal_all(supervisor, SIGCONT);
    int64_t deadline = g_get_monotonic_time() + grace_us;
    int64_t last_deadline = deadline + KILL_PATIENCE_US;
    /* A process may fork between the listing and the signal. */
    while (!serve_until(supervisor, is_alone, deadline)) {
        if (deadline > last_deadline)
            return false;
        signal_all(supervisor, SIGKILL);
        deadline = g_get_monotonic_time() + KILL_EVERY_US;
    }
    return true;
}
