/* One thread that blocks for an hour in the call that the argument names. With no other thread, the
 * C library's wrappers may not save the link register. It says so whenever the call returns. */
#include "common.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

static char block[1 << 20];

static void on_signal(int number) {
    (void)number;
}

NOINLINE static void inner(const char *call) {
    struct epoll_event event;
    int events = epoll_create1(0);
    int ends[2];
    sigset_t none;
    sigemptyset(&none);
    if (pipe(ends) != 0)
        abort();
    for (puts("ready"); forever; puts("returned")) {
        if (strcmp(call, "epoll") == 0)
            epoll_pwait(events, &event, 1, 3600000, &none);
        else if (strcmp(call, "syscall") == 0)
            syscall(SYS_epoll_pwait, events, &event, 1, 3600000, NULL, 0);
        else if (strcmp(call, "write") == 0)
            forever = write(ends[1], block, sizeof block) > 0;
        else if (strcmp(call, "read") == 0)
            forever = read(ends[0], block, 1) > 0;
        else if (strcmp(call, "futex") == 0)
            syscall(SYS_futex, block, FUTEX_WAIT, 0, NULL);
        else
            pause();
    }
}

NOINLINE static void outer(const char *call) {
    inner(call);
    NO_TAIL_CALL();
}

int main(int count, char **arguments) {
    signal(SIGUSR1, on_signal);
    outer(arguments[count - 1]);
    return count;
}
