/* Prints the address of some code that no file holds, and waits in a call from that code. */
#include "../common.h"

#include <sys/mman.h>

static void wait_for_input(void) {
    next_command();
}

int main(void) {
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    printf("%p\n", page);
    ((void (*)(void (*)(void)))page)(wait_for_input);
    return 0;
}
