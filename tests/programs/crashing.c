/* Ends in the way that it is told to: by each argument, or else by each line of its input. */
#include "common.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>

static int *volatile bad_pointer = (int *)0x1234;
static sigjmp_buf recovery;
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t barrier;

NOINLINE static void *fault(void *unused) {
    *bad_pointer = 1;
    return unused;
}

NOINLINE static void *spin(void *unused) {
    while (forever)
        continue;
    return unused;
}

static void *idle(void *unused) {
    sleep_forever();
    return unused;
}

static void *poll_forever(void *unused) {
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
    puts("woken");
    return unused;
}

static void *churn(void *unused) {
    while (forever) {
        pthread_t thread;
        pthread_create(&thread, NULL, (void *(*)(void *))(void (*)(void))getpid, NULL);
        pthread_join(thread, NULL);
    }
    return unused;
}

static void *exec_again(void *unused) {
    execl("/proc/thread-self/exe", "crashing", "fault", NULL);
    return unused;
}

NOINLINE static void *lock_both(void *first) {
    pthread_mutex_lock(first);
    if (pthread_barrier_wait(&barrier))
        printf("hung %d\n", getpid());
    pthread_mutex_lock(first == locks ? &locks[1] : locks);
    NO_TAIL_CALL();
    return NULL;
}

static void recover(int number) {
    siglongjmp(recovery, number);
}

NOINLINE static void raise_again(int number) {
    signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    raise(number);
    NO_TAIL_CALL();
}

static void survive(int count) {
    signal(SIGSEGV, recover);
    for (volatile int i = 0; i < count; i++) {
        if (!sigsetjmp(recovery, 1))
            fault(NULL);
    }
    signal(SIGSEGV, SIG_DFL);
    puts("survived");
}

static void spawn_and_wait(void) {
    int pid;
    int status;
    posix_spawn(&pid, "/proc/self/exe", NULL, NULL, (char *[]){"crashing", "fault", NULL}, environ);
    waitpid(pid, &status, 0);
    printf("signal %d\n", WTERMSIG(status));
}

/* Several, as a stale copy of a pointer can hide one. */
static void leak(void) {
    static void *volatile block;
    for (int i = 0; i < 10; i++)
        block = malloc(sizeof block);
}

static void deadlock(void) {
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread_named("second", lock_both, &locks[1]);
    lock_both(locks);
}

static void obey(const char *command) {
    static const struct {
        const char *name;
        void *(*body)(void *);
    } threads[] = {{"faulter", fault},       {"spinner", spin},  {"idler", idle},
                   {"poller", poll_forever}, {"churner", churn}, {"execer", exec_again}};
    for (size_t i = 0; i < sizeof threads / sizeof *threads; i++) {
        if (strcmp(command, threads[i].name) == 0)
            start_thread_named(command, threads[i].body, NULL);
    }
    if (strcmp(command, "fault") == 0)
        fault(NULL);
    else if (strcmp(command, "abort") == 0)
        abort();
    else if (strcmp(command, "reraise") == 0)
        signal(SIGSEGV, raise_again);
    else if (strncmp(command, "survive ", 8) == 0)
        survive((int)strtol(command + 8, NULL, 10));
    else if (strncmp(command, "exit ", 5) == 0)
        exit((int)strtol(command + 5, NULL, 10));
    else if (strcmp(command, "spawn") == 0)
        spawn_and_wait();
    else if (strcmp(command, "deadlock") == 0)
        deadlock();
    else if (strcmp(command, "leave") == 0)
        pthread_exit(NULL);
    else if (strcmp(command, "leak") == 0)
        leak();
    else if (strcmp(command, "ids") == 0)
        printf("%d %d %s\n", getuid(), geteuid(), getenv("WORD"));
}

int main(int argument_count, char **arguments) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    for (int i = 1; i < argument_count; i++)
        obey(arguments[i]);
    if (argument_count > 1)
        return 0;
    puts("ready");
    for (const char *command; (command = next_command()); puts("done"))
        obey(command);
}
