/* With -m32 -nostdlib -static and no tables, a program that spins below one call. Otherwise, a
 * 64-bit program that maps such a file, given as its argument, and jumps into that same loop. */
#ifdef __i386__
__asm__(".globl _start\n"
        "_start: call spin\n"
        "hlt\n"
        ".p2align 4\n"
        ".globl spin, loop\n"
        ".type spin, @function\n"
        "spin: push %ebx\n"
        "push %ebx\n"
        "loop: jmp loop\n"
        ".size spin, . - spin\n");
#else
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int count, char **arguments) {
    if (count != 3)
        return 1;
    char *file =
        mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(arguments[1], O_RDONLY), 0);
    ((void (*)(void))(file + strtoul(arguments[2], NULL, 0)))();
}
#endif
