/* with_pid PID PROGRAM ARGUMENT...: runs the program under that pid, which takes root. */
#include "common.h"

#include <linux/sched.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int count, char **arguments) {
    pid_t pid = count > 2 ? (pid_t)strtol(arguments[1], NULL, 10) : 0;
    struct clone_args how = {.exit_signal = SIGCHLD, .set_tid = (uintptr_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &how, sizeof how);
    if (child == 0)
        execv(arguments[2], arguments + 2);
    if (child <= 0)
        perror("with_pid");
    return wait(NULL) < 0;
}
