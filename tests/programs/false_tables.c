/* Sleeps below a function whose CFI leads nowhere: the argument is "cycle" or "unreadable". */
#include "common.h"

NOINLINE void rest(void) {
    puts("ready");
    sleep_forever();
}

void own_caller(void);
void lost_caller(void);

/* The first says that its caller is itself: the same sp, and the return address that its own call
 * pushed. The second says that its return address is at 0x1008. */
__asm__(".text\n"
        ".type own_caller, @function\n"
        "own_caller:\n"
        "    .cfi_startproc\n"
        "    push %rbx\n"
        "    .cfi_def_cfa %rsp, 0\n"
        "    call rest\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size own_caller, . - own_caller\n"
        ".type lost_caller, @function\n"
        "lost_caller:\n"
        "    .cfi_startproc\n"
        "    push %rbx\n"
        "    .cfi_escape 0x0f, 3, 0x0a, 0x10, 0x10\n" /* def_cfa_expression: const2u 0x1010 */
        "    call rest\n"
        "    ud2\n"
        "    .cfi_endproc\n"
        ".size lost_caller, . - lost_caller\n");

int main(int count, char **arguments) {
    if (strcmp(arguments[count - 1], "cycle") == 0)
        own_caller();
    else
        lost_caller();
    return 0;
}
