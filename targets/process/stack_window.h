/* A piece of a thread's memory that has been copied, and the reader that a walk sees it through. */
#pragma once

#include "support/reader.h"

struct stack_window {
    struct reader reader;
    uint64_t start;
    uint8_t *data; /* The caller's. */
    size_t capacity;
    size_t size;
    int live_tid;    /* If set, a read outside the window moves it. The thread must not run. */
    uint64_t lowest; /* The span of the reads that succeeded. */
    uint64_t highest;
};

void stack_window_init(struct stack_window *window, uint64_t start, uint8_t *data, size_t capacity);

/* Fills each window as far as memory can be read, in as few system calls as may be. */
void stack_windows_fill(int tid, struct stack_window **windows, size_t count);

/* Returns how many bytes from the start of the range could be read. */
size_t process_memory_read(int tid, uint64_t runtime_address, void *out, size_t size);
