#include "cli/run_launch.h"

#include "cli/commands.h"
#include "server/server.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* These stay our own, as a fault in stackd raises them. All others are awaited. */
static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};

/* What the command must inherit. */
struct inheritance {
    sigset_t mask;
    struct sigaction child_action;
};

int launch_end_like(int wait_status) {
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    prctl(PR_SET_DUMPABLE, 0); /* Our core would overwrite the command's. */
    signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number; /* An init cannot kill itself. */
}

/* A terminal signals a whole process group, except that a hang-up is told to the session's leader
 * alone. An alarm is the process's own. A write of ours that fails raises a signal in our name. */
bool launch_should_forward(const siginfo_t *signal, int pid) {
    if (signal->si_code == SI_USER && signal->si_pid == getpid())
        return false;
    bool is_hang_up = signal->si_signo == SIGHUP || signal->si_signo == SIGCONT;
    return signal->si_code != SI_KERNEL || signal->si_signo == SIGALRM ||
           getpgid(pid) != getpgrp() || (is_hang_up && getsid(0) == getpid());
}

/* Stands between our own parent and the copy of us that does the work, until that ends.
 * Returns its wait status. */
static int relay(int copy, sigset_t awaited) {
    sigset_t stopping;
    sigemptyset(&stopping);
    for (int number = SIGTSTP; number <= SIGTTOU; number++) {
        sigaddset(&stopping, number);
        sigdelset(&awaited, number);
    }
    sigprocmask(SIG_UNBLOCK, &stopping, NULL);
    for (;;) {
        siginfo_t signal;
        if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD &&
            launch_should_forward(&signal, copy))
            kill(copy, signal.si_signo);
        int status;
        for (int pid; (pid = waitpid(-1, &status, WNOHANG | __WNOTHREAD)) > 0;) {
            if (pid == copy && !WIFSTOPPED(status))
                return status;
        }
    }
}

/* A shell may leave us children, as with `2> >(tee log)`, and an init adopts strangers. Their
 * orphans could not be told from the command's, so a fresh process takes over. */
static bool leave_strangers(const sigset_t *awaited) {
    siginfo_t child;
    if (getpid() != 1 && waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return true;
    int copy = fork();
    if (copy > 0)
        _exit(launch_end_like(relay(copy, *awaited)));
    return copy == 0;
}

/* The server must not be in the command's own parent: a tracer there could collect its exit. */
static bool leave_server(const struct socket_address *address, int socket,
                         const sigset_t *awaited) {
    int copy = fork();
    if (copy <= 0)
        return copy == 0;
    struct service service;
    service_init_from_options(&service, &(struct service_options){MODULE_CACHE_DEFAULT_LIMIT});
    struct server *server = server_start(&service, address, socket);
    int status = relay(copy, *awaited);
    server_stop(server, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    _exit(launch_end_like(status));
}

static _Noreturn void become_command(char **words, const int gate[2],
                                     const struct inheritance *inheritance) {
    close(gate[1]);
    char nothing;
    if (read(gate[0], &nothing, 1) != 0)
        _exit(EXIT_RUN_FAILED);
    sigaction(SIGCHLD, &inheritance->child_action, NULL);
    sigprocmask(SIG_SETMASK, &inheritance->mask, NULL);
    execvp(words[0], words);
    int failure = errno;
    bool is_as_for_timeout = failure == ENOENT && g_ascii_isdigit(words[0][0]) && words[1];
    complain("cannot run %s: %s%s", words[0], g_strerror(failure),
             is_as_for_timeout ? "; a time limit goes after --timeout" : "");
    _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

bool launch_command(struct launch *launch, char **words, struct socket_address *address,
                    struct error *error) {
    SCOPED_DESCRIPTOR socket = address ? socket_listen(address, error) : -1;
    if (address && socket < 0)
        return false;
    sigfillset(&launch->awaited);
    for (size_t i = 0; i < G_N_ELEMENTS(fault_signals); i++)
        sigdelset(&launch->awaited, fault_signals[i]);
    struct inheritance inheritance;
    sigprocmask(SIG_BLOCK, &launch->awaited, &inheritance.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP},
              &inheritance.child_action);
    int gate[2];
    if ((address && !leave_server(address, socket, &launch->awaited)) ||
        !leave_strangers(&launch->awaited) || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0 ||
        pipe2(gate, O_CLOEXEC) != 0 || (launch->pid = fork()) < 0)
        return FAIL(error, ERROR_SYSTEM, "cannot start a process: %s", g_strerror(errno));
    if (launch->pid == 0)
        become_command(words, gate, &inheritance);
    close(gate[0]);
    launch->gate = gate[1];
    return true;
}
