/* Threads that would notice being disturbed. Each argument starts one, named after it. For each
 * line of input, prints what they have seen, as JSON. The line "finish" first ends the signalling.
 * A transfer that is cut short counts as an interruption. */
#include "common.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>

static atomic_long interruptions, timeouts, sent, received, laps, drained;
static atomic_int is_finishing;

static void *wait_for_events(void *timeout) {
    int events = epoll_create1(0);
    struct epoll_event event;
    while (forever) {
        int count = epoll_wait(events, &event, 1, (int)(long)timeout);
        interruptions += count < 0 && errno == EINTR;
        timeouts += count == 0;
    }
    return NULL;
}

static void *wait_for_signal(void *unused) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    while (forever)
        interruptions += sigwaitinfo(&wanted, NULL) < 0;
    return unused;
}

static void on_signal(int number) {
    received += number == SIGRTMIN;
}

static void *signal_self(void *unused) {
    for (; !is_finishing; sent++)
        pthread_kill(pthread_self(), SIGRTMIN);
    return unused;
}

static void *spin(void *unused) {
    while (forever)
        laps++;
    return unused;
}

static char block[1 << 20];

static void *fill_pipe(void *unused) {
    int ends[2];
    while (forever && pipe(ends) == 0)
        interruptions += write(ends[1], block, sizeof block) != sizeof block;
    return unused;
}

static void *fill_socket(void *unused) {
    int ends[2];
    while (forever && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
        interruptions += send(ends[1], block, sizeof block, 0) != sizeof block;
    return unused;
}

static void *await_rest(void *unused) {
    int ends[2];
    while (forever && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], "", 1) == 1)
        interruptions += recv(ends[0], block, 2, MSG_WAITALL) != 2;
    return unused;
}

static void *fill_pipe_then_spin(void *unused) {
    int ends[2];
    if (pipe(ends) == 0 && write(ends[1], block, sizeof block) > 0)
        spin(unused);
    return unused;
}

static void *drain(void *end) {
    char part[1 << 16];
    for (ssize_t size; (size = read(*(int *)end, part, sizeof part)) > 0;)
        drained += size;
    return NULL;
}

static void *stream(void *is_socket) {
    int ends[2];
    if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
        abort();
    start_thread_named("drain", drain, ends);
    for (; forever; laps++) {
        interruptions += (is_socket ? send(ends[1], block, sizeof block, 0)
                                    : write(ends[1], block, sizeof block)) != sizeof block;
        /* More time goes on this than on the kernel. */
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    }
    return NULL;
}

static NOINLINE void compute(void) {
    for (volatile int i = 0; i < 3000000; i++)
        continue;
}

/* Its first write comes at once, and each later one after much other work. */
static void *write_seldom(void *unused) {
    int ends[2];
    if (pipe(ends))
        abort();
    start_thread_named("drain", drain, ends);
    for (; forever; laps++) {
        interruptions += write(ends[1], block, 1 << 17) != 1 << 17;
        compute();
    }
    return unused;
}

static NOINLINE void spin_below(long pages) {
    volatile char page[4096];
    for (size_t i = 0; i < sizeof page; i++)
        page[i] = 1;
    if (pages > 0)
        spin_below(pages - 1);
    else
        spin(NULL);
    NO_TAIL_CALL();
}

static void *write_then_spin(void *pages) {
    if (write(open("/dev/null", O_WRONLY), block, sizeof block) > 0)
        spin_below((long)pages);
    return NULL;
}

/* Nothing in its past says that it makes large writes. This one is of a gigabyte. */
static void *write_result(void *unused) {
    struct iovec parts[1024];
    for (size_t i = 0; i < 1024; i++)
        parts[i] = (struct iovec){block, sizeof block};
    int ends[2];
    if (pipe(ends))
        abort();
    start_thread_named("drain", drain, ends);
    for (int i = 0; i < 50; i++)
        compute();
    interruptions += writev(ends[1], parts, 1024) != 1 << 30;
    sleep_forever();
    return unused;
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void *(*body)(void *);
        void *argument;
    } roles[] = {
        {"epoll", wait_for_events, (void *)-1L},
        {"epoll-hour", wait_for_events, (void *)3600000L},
        {"epoll-brief", wait_for_events, (void *)1L},
        {"sigwait", wait_for_signal},
        {"signaller", signal_self},
        {"spinner", spin},
        {"pipe", fill_pipe},
        {"socket", fill_socket},
        {"waitall", await_rest},
        {"pipe-spinner", fill_pipe_then_spin},
        {"pipe-stream", stream},
        {"socket-stream", stream, (void *)1L},
        {"seldom", write_seldom},
        {"wrote", write_then_spin, (void *)2L},
        {"wrote-deep", write_then_spin, (void *)40L},
        {"result", write_result},
    };
    signal(SIGRTMIN, on_signal);
    pthread_t signaller = 0;
    for (int i = 1; i < count; i++) {
        size_t role = 0;
        while (strcmp(roles[role].name, arguments[i]) != 0)
            role++;
        pthread_t thread = start_thread_named(arguments[i], roles[role].body, roles[role].argument);
        signaller = roles[role].body == signal_self ? thread : signaller;
    }
    puts("ready");
    for (const char *command; (command = next_command());) {
        if (strcmp(command, "finish") == 0) {
            is_finishing = 1;
            pthread_join(signaller, NULL);
        }
        printf("{\"interruptions\": %ld, \"timeouts\": %ld, \"sent\": %ld, \"received\": %ld, "
               "\"laps\": %ld, \"drained\": %ld}\n",
               interruptions, timeouts, sent, received, laps, drained);
    }
    return 0;
}
