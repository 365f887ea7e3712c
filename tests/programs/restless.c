/* A process that will not hold still. It answers each line of input with "alive", except that
 * "replace" ends the thread that it last started, starts another, and prints that one's id.
 *
 *   threads   short-lived threads come and go; the line "starters" asks who starts them
 *   exec      a thread other than the leader execs this program again and again, amid busy ones
 *   relay     two threads pass a baton; only the one that holds it is ever in `hold_baton` */
#include "common.h"

#include <poll.h>
#include <semaphore.h>

enum {
    STARTERS = 2,
    BUSY_THREADS = 12,
};

static void *return_at_once(void *unused) {
    return unused;
}

static _Atomic pid_t starters[STARTERS];

static void *start_threads(void *own_id) {
    *(_Atomic pid_t *)own_id = gettid();
    while (forever)
        pthread_join(start_thread_named("brief", return_at_once, NULL), NULL);
    return NULL;
}

static void *stay_busy(void *unused) {
    while (forever)
        sched_yield();
    return unused;
}

/* The input is read a byte at a time, since a buffer would not survive the exec. */
static void *exec_again(void *program) {
    char byte = 0;
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) > 0 && read(STDIN_FILENO, &byte, 1) == 1)
        puts("alive");
    execl(program, program, "exec", "again", NULL);
    abort();
}

static sem_t batons[2];

NOINLINE static void hold_baton(void) {
    for (volatile int i = 0; i < 20000; i++)
        continue;
}

static void *relay(void *own) {
    while (sem_wait(own) == 0) {
        hold_baton();
        sem_post(own == batons ? batons + 1 : batons);
    }
    return NULL;
}

static void *announce_and_sleep(void *unused) {
    printf("%d\n", gettid());
    sleep_forever();
    return unused;
}

static void replace_thread(void) {
    static pthread_t thread;
    if (thread && pthread_cancel(thread) == 0)
        pthread_join(thread, NULL);
    thread = start_thread_named("successor", announce_and_sleep, NULL);
}

int main(int count, char **arguments) {
    if (count == 2)
        puts("ready");
    if (strcmp(arguments[1], "exec") == 0) {
        for (int i = 0; i < BUSY_THREADS; i++)
            start_thread_named("busy", stay_busy, NULL);
        pthread_join(start_thread_named("exec", exec_again, arguments[0]), NULL);
    }
    for (int i = 0; strcmp(arguments[1], "threads") == 0 && i < STARTERS; i++) {
        start_thread_named("starter", start_threads, (void *)&starters[i]);
        while (!starters[i])
            sched_yield();
    }
    for (int i = 0; strcmp(arguments[1], "relay") == 0 && i < 2; i++) {
        sem_init(&batons[i], 0, i);
        start_thread_named("runner", relay, &batons[i]);
    }
    for (const char *command; (command = next_command());) {
        if (strcmp(command, "starters") == 0)
            printf("%d %d\n", starters[0], starters[1]);
        else if (strcmp(command, "replace") == 0)
            replace_thread();
        else
            puts("alive");
    }
    return 0;
}
