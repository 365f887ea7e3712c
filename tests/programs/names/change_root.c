/* Waits in one root, and then in another, from code that was not mapped before. */
#include "../common.h"
#include "chain.h"

#include <sys/mman.h>

int main(int argc, char **argv) {
    chain_enter();
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    if (argc != 2 || chroot(argv[1]) != 0)
        return 1;
    fgetc(stdin);
    ((void (*)(void (*)(void)))page)(chain_enter);
    return 0;
}
