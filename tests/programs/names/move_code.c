/* Replaces the program's code with a copy before main runs, as huge-page loaders do. The copy is in
 * anonymous memory, or with $COPY_TO_FILE in a nameless file, as with hugetlbfs. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char code_start[] __asm__("_init");
extern char etext[];

__attribute__((constructor)) static void move_code(void) {
    size_t page_size = getpagesize();
    char *start = code_start - (uintptr_t)code_start % page_size;
    size_t size = (etext - start + page_size - 1) / page_size * page_size;
    int file = getenv("COPY_TO_FILE") ? memfd_create("huge", 0) : -1;
    if (file >= 0 && ftruncate(file, (off_t)size) != 0)
        abort();
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
                      file >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
    memcpy(copy, start, size);
    if (mprotect(copy, size, PROT_READ | PROT_EXEC) != 0 ||
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        abort();
}
