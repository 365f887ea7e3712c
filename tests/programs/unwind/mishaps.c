/* Loses a return address in the way that its argument names, and crashes. */
#include <string.h>

#define FUNCTION __attribute__((noinline))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static int *volatile victim;
static volatile size_t overrun = 200;

FUNCTION void leaf(void) {
    *victim = 1;
}

FUNCTION void forever(void) {
    for (;;)
        leaf();
}

FUNCTION void smash(int returns) {
    char space[16];
    memset(space, 'A', overrun);
    USE(space);
    if (!returns)
        leaf();
    USE(space);
}

/* Its dead space has frames that the loader left. */
FUNCTION void padded(const char *how) {
    char space[600];
    USE(space);
    if (how[0] == 'f')
        forever();
    smash(how[0] == 'r');
    USE(space);
}

FUNCTION void middle(const char *how) {
    padded(how);
    USE(how);
}

FUNCTION void outer(const char *how) {
    char space[overrun];
    USE(space);
    middle(how);
    USE(space);
}

int main(int argument_count, char **arguments) {
    outer(arguments[argument_count - 1]);
    USE(arguments);
    return 0;
}
