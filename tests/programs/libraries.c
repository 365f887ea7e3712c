/* A process with many libraries and mappings.
 *
 *   cc -DLIBRARY -shared -fPIC libraries.c -o 0.so; cp 0.so 1.so ...
 *   cc libraries.c -o libraries && ./libraries LOADED CALLED MAPPINGS
 *
 * It loads LOADED libraries from its working directory, makes MAPPINGS more mappings, and waits at
 * the end of a chain of calls through CALLED of the libraries. */
struct link {
    int (*pass)(const struct link *next);
};

#ifdef LIBRARY
int pass(const struct link *next) {
    return next->pass(next + 1) + 1;
}
#else
#include "common.h"

#include <dlfcn.h>
#include <sys/mman.h>

static int rest(const struct link *next) {
    puts("ready");
    sleep_forever();
    return next != NULL;
}

int main(int argc, char **argv) {
    static struct link chain[10000];
    if (argc < 4)
        return 2;
    for (int i = 0; i < atoi(argv[1]); i++) {
        char path[32];
        snprintf(path, sizeof path, "./%d.so", i);
        *(void **)&chain[i].pass = dlsym(dlopen(path, RTLD_NOW), "pass");
    }
    /* Neighbours with the same rights would be merged. */
    for (int i = 0; i < atoi(argv[3]); i++) {
        if (mmap(NULL, 1, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) ==
            MAP_FAILED)
            return 1;
    }
    chain[atoi(argv[2])].pass = rest;
    return chain->pass(chain + 1) + 1;
}
#endif
