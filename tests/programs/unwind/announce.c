/* Linked into a program, it makes an emulator's stub stop shortly before main. The signal is
 * not to be passed on. */
#include <signal.h>
#include <unistd.h>

__attribute__((constructor)) static void announce(void) {
    kill(getpid(), SIGUSR1);
}
