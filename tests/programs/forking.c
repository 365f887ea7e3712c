/* Forks and spawns without rest. It answers each line of input, after one more round, with how many
 * children have done anything but exit with 0. */
#include "common.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

static int count_failure(pid_t child) {
    int status;
    return waitpid(child, &status, WUNTRACED) != child || status != 0;
}

int main(void) {
    puts("ready");
    for (int failures = 0;;) {
        int is_asked = poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) > 0;
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        failures += count_failure(child);
        failures += posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) ||
                    count_failure(child);
        if (is_asked && !next_command())
            return 0;
        if (is_asked)
            printf("%d\n", failures);
    }
}
