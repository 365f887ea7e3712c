/* Loads builds of visitor.c. Each line of input is a command:
 *
 *   visit PATH        load it, print its address, wait inside it for one more line, and unload it
 *   exec PATH         become that program
 *   write             make one large write
 *   crowd PATH        make the map slow to read, and park many threads in that library
 *   cycle PATH PATH   visit the two in turn for ever, through `first_way` and `second_way`
 *   spawn PATH PATH   the same, on a new thread */
#include "common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

static void *entry;

static void await_line(void) {
    printf("%p\n", entry);
    next_command();
    NO_TAIL_CALL();
}

static void linger(void) {
    static unsigned turn;
    if (++turn % 3 == 0)
        usleep(1);
    for (volatile int i = 0; i < 20000; i++)
        continue;
}

NOINLINE static void visit_library(const char *path, void (*callback)(void)) {
    void *library = dlopen(path, RTLD_NOW);
    entry = dlsym(library, "visit");
    ((void (*)(void (*)(void)))entry)(callback);
    dlclose(library);
}

NOINLINE void first_way(const char *path) {
    visit_library(path, linger);
    __asm__ volatile("nop"); /* So that the compiler does not merge the two. */
}

NOINLINE void second_way(const char *path) {
    visit_library(path, linger);
    NO_TAIL_CALL();
}

static void *cycle(void *paths) {
    char *second = paths;
    const char *first = strsep(&second, " ");
    puts("cycling");
    while (forever) {
        first_way(first);
        second_way(second);
    }
    return NULL;
}

static void park(void) {
    sleep_forever();
}

static void *park_in(void *visit) {
    ((void (*)(void (*)(void)))visit)(park);
    return NULL;
}

static void crowd(const char *path) {
    for (int i = 0; i < 40000; i++) {
        int protection = i % 2 ? PROT_READ : PROT_NONE; /* Or the kernel would merge them. */
        if (mmap(NULL, 1, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
            abort();
    }
    for (int i = 0; i < 100; i++)
        start_thread_named("parked", park_in, dlsym(dlopen(path, RTLD_NOW), "visit"));
    puts("crowded");
}

/* After this, the thread is one that is better not stopped. */
static void write_much(void) {
    static char block[1 << 20];
    printf("wrote %zd\n", write(open("/dev/null", O_WRONLY), block, sizeof block));
}

int main(void) {
    puts("ready");
    for (char *rest; (rest = next_command());) {
        const char *command = strsep(&rest, " ");
        if (strcmp(command, "exec") == 0)
            execl(rest, rest, NULL);
        if (strcmp(command, "visit") == 0) {
            visit_library(rest, await_line);
            puts("unloaded");
        }
        if (strcmp(command, "write") == 0)
            write_much();
        if (strcmp(command, "crowd") == 0)
            crowd(rest);
        if (strcmp(command, "cycle") == 0)
            cycle(rest);
        if (strcmp(command, "spawn") == 0)
            start_thread_named("cycling", cycle, strdup(rest));
    }
    return 0;
}
