/* Linked into a program, it makes an emulator's stub stop shortly before main. The signal is
 * not to be passed on. */
#include <signal.h>
#include <unistd.h>

static void ignore(int number) {
    (void)number;
}

__attribute__((constructor)) static void announce(void) {
    signal(SIGUSR1, ignore); /* With no handler, it would end qemu 10 itself. */
    kill(getpid(), SIGUSR1);
}
