/* A process with a thread in an unusual state, beside one that sleeps in `bystander`.
 *
 *   leaderless   the main thread has exited
 *   vfork        the main thread is in uninterruptible sleep, until a line of input comes
 *   name NAME    the main thread has that name; each line of input renames the bystander
 *   undumpable   the process has asked not to be looked at */
#include "common.h"

static void *bystander(void *unused) {
    sleep_forever();
    return unused;
}

NOINLINE static void in_vfork(void) {
    char byte;
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(read(STDIN_FILENO, &byte, 1) != 1); // NOLINT(clang-analyzer-unix.Vfork)
    puts("awake");
}

int main(int count, char **arguments) {
    pthread_t other = start_thread_named("bystander", bystander, NULL);
    if (strcmp(arguments[1], "name") == 0)
        prctl(PR_SET_NAME, arguments[count - 1]);
    if (strcmp(arguments[1], "undumpable") == 0)
        prctl(PR_SET_DUMPABLE, 0);
    puts("ready");
    if (strcmp(arguments[1], "leaderless") == 0)
        pthread_exit(NULL);
    if (strcmp(arguments[1], "vfork") == 0)
        in_vfork();
    for (const char *name; (name = next_command());) {
        pthread_setname_np(other, name);
        puts("renamed");
    }
    return 0;
}
