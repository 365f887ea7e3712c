/* Runs a command that is refused perf events, as it would be in a container. */
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (count > 1 &&
        seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(perf_event_open), 0) == 0 &&
        seccomp_load(filter) == 0)
        execvp(arguments[1], arguments + 1);
    perror("without_perf");
    seccomp_release(filter);
    return 1;
}
