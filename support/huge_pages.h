/* Faulting in small pages one by one can cost as much as filling them. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

/* For memory that is about to be filled. The pages at both ends are included, since realloc could
 * not move a mapping that the advice had split. */
static inline void prefer_huge_pages(void *memory, size_t size) {
    size_t lead = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    madvise((char *)memory - lead, lead + size, MADV_HUGEPAGE);
}
