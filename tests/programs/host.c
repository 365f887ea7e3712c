/* Loads builds of visitor.c. Each line of input is a command:
 *
 *   visit PATH        load it, print its address, wait inside it for one more line, and unload it
 *   exec PATH         become that program
 *   cycle PATH PATH   visit the two in turn for ever, through `first_way` and `second_way` */
#include "common.h"

#include <dlfcn.h>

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

int main(void) {
    puts("ready");
    for (char *rest; (rest = next_command());) {
        const char *command = strsep(&rest, " ");
        if (strcmp(command, "exec") == 0)
            execl(rest, rest, NULL);
        if (strcmp(command, "visit") == 0) {
            visit_library(rest, await_line);
            puts("unloaded");
            continue;
        }
        const char *first = strsep(&rest, " ");
        puts("cycling");
        while (forever) {
            first_way(first);
            second_way(rest);
        }
    }
    return 0;
}
