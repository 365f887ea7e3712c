/* For x86. Crashes inside a signal handler of each kind, none of which interrupted a system call.
 */
#include "../common.h"

#include <signal.h>

static void on_illegal(int number, siginfo_t *information, void *context) {
    (void)number;
    (void)information;
    (void)context;
    __asm__ volatile("hlt");
}

static void on_breakpoint(int number) {
    (void)number;
    __asm__ volatile("ud2");
}

int main(void) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_breakpoint}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = on_illegal, .sa_flags = SA_SIGINFO},
              NULL);
    __asm__ volatile("int3");
    return 0;
}
