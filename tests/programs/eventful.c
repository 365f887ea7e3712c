/* Does as each line of input says, and answers with how many signals it has handled: "crash",
 * "abort", "exit", "exec PROGRAM", "load LIBRARY", "fork", "storm", "crowd", "raise NUMBER", or
 * anything else for nothing. With an argument, it does that first. */
#include "common.h"

#include <dlfcn.h>
#include <signal.h>

static volatile sig_atomic_t signal_count;
static int *volatile nowhere;

static void count_signal(int number) {
    (void)number;
    signal_count++;
}

static void *idle(void *unused) {
    sleep_forever();
    return unused;
}

NOINLINE static void *crash(void *unused) {
    *nowhere = 1;
    return unused;
}

static void ignore_signal(int number) {
    (void)number;
}

static void *storm(void *unused) {
    for (;;)
        raise(SIGUSR2);
    return unused;
}

static void start_storm(void) {
    signal(SIGUSR2, ignore_signal);
    for (int i = 0; i < 2; i++)
        start_thread_named("storm", storm, NULL);
}

static void start_crowd(void) {
    for (int i = 0; i < 200; i++)
        start_thread_named("idle", idle, NULL);
}

static void raise_handled(int number) {
    signal(number, count_signal);
    raise(number);
}

static void obey(const char *command) {
    const char *argument = strchr(command, ' ');
    if (strcmp(command, "crash") == 0)
        pthread_join(start_thread_named("doomed", crash, NULL), NULL);
    else if (strcmp(command, "abort") == 0)
        abort();
    else if (strcmp(command, "storm") == 0)
        start_storm();
    else if (strcmp(command, "crowd") == 0)
        start_crowd();
    else if (argument && strncmp(command, "raise ", 6) == 0)
        raise_handled((int)strtol(argument, NULL, 10));
    else if (strcmp(command, "exit") == 0)
        _exit(7);
    else if (argument && strncmp(command, "exec ", 5) == 0)
        execl(argument + 1, argument + 1, NULL);
    else if (argument && strncmp(command, "load ", 5) == 0)
        start_thread_named("guest", dlsym(dlopen(argument + 1, RTLD_NOW), "linger"), NULL);
    else if (strcmp(command, "fork") == 0 && fork() == 0)
        idle(NULL);
}

void *linger(void *unused);

void *linger(void *unused) {
    puts("lingering");
    sleep_forever();
    return unused;
}

int main(int argument_count, char **arguments) {
    signal(SIGUSR1, count_signal);
    signal(SIGINT, count_signal);
    start_thread_named("idle", idle, NULL);
    puts("ready");
    if (argument_count > 1)
        obey(arguments[1]);
    for (const char *command; (command = next_command());) {
        obey(command);
        if (strncmp(command, "load ", 5) != 0)
            printf("%d\n", signal_count);
    }
}
