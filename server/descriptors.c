#include "server/descriptors.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    RESERVE = 32
};

int descriptors_limit(void) {
    return getdtablesize();
}

static bool is_free(int descriptor) {
    return fcntl(descriptor, F_GETFD) < 0;
}

bool descriptors_check(int limit, struct error *error) {
    /* The kernel hands out the lowest free number, so this one is taken before the reserve is. */
    if (limit > RESERVE && is_free(limit - RESERVE - 1))
        return true;
    int free_count = 0;
    for (int descriptor = limit - 1; descriptor >= 0 && free_count <= RESERVE; descriptor--)
        free_count += is_free(descriptor);
    return free_count > RESERVE ||
           FAIL(error, ERROR_LIMIT,
                "the server is at its limit of %d open files; close connections or targets, or "
                "start it with a higher `ulimit -Hn`",
                limit);
}
