/* Linked into the ThreadSanitizer build, in place of two functions of the C library. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* libuv closes descriptors through this, unseen, so the next file to get such a number would seem
 * to race with the socket that had it. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
long syscall(long number, ...) {
    static __typeof__(syscall) *_Atomic real;
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_close)
        return close((int)words[0]);
    if (!real)
        real = (__typeof__(syscall) *)dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

/* The sanitizer's own flushes stdout, so a forked child would repeat what its parent has printed.
 */
void _exit(int status) {
    for (;;)
        syscall(SYS_exit_group, status);
}
