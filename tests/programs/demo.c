/* What scripts/demo looks at: workers that wait for a job, an event loop, and a parser that is
 * stuck deep in a recursion. Prints "ready" once all of them are blocked. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum {
    WORKERS = 4,
    NESTING = 200,
};

static sem_t jobs;
static pthread_barrier_t started;
static volatile int is_running = 1;

static inline int take_job(void) {
    return sem_wait(&jobs) == 0;
}

static void *work(void *unused) {
    pthread_barrier_wait(&started);
    while (take_job())
        puts("a job");
    return unused;
}

static void *serve_events(void *unused) {
    int events = epoll_create1(0);
    struct epoll_event event;
    pthread_barrier_wait(&started);
    while (epoll_wait(events, &event, 1, -1) >= 0)
        puts("an event");
    return unused;
}

NOINLINE static int next_token(void) {
    pthread_barrier_wait(&started);
    while (is_running)
        pause();
    return is_running;
}

NOINLINE static int parse_list(int depth) {
    return (depth == 0 ? next_token() : parse_list(depth - 1)) + is_running;
}

static void *parse(void *unused) {
    printf("%d\n", parse_list(NESTING));
    return unused;
}

static pthread_t start(const char *name, void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama would let only an ancestor look. */
    sem_init(&jobs, 0, 0);
    pthread_barrier_init(&started, NULL, WORKERS + 3);
    for (int i = 0; i < WORKERS; i++)
        start("worker", work);
    start("events", serve_events);
    pthread_t parser = start("parser", parse);
    pthread_barrier_wait(&started);
    usleep(20000); /* The others have a few instructions to go. */
    puts("ready");
    fflush(stdout);
    pthread_join(parser, NULL);
    return 0;
}
