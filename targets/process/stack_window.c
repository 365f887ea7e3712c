#include "targets/process/stack_window.h"

#include <glib.h>
#include <sys/uio.h>

enum {
    MAX_VECTORS = 256,
    SMALLEST_PAGE = 4096,
};

static struct iovec remote_vector(uint64_t runtime_address, size_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the pointer is the target's, for the kernel.
    return (struct iovec){(void *)(uintptr_t)runtime_address, size};
}

size_t process_memory_read(int tid, uint64_t runtime_address, void *out, size_t size) {
    struct iovec local = {out, size};
    struct iovec remote = remote_vector(runtime_address, size);
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return MAX(count, 0);
}

static bool holds(const struct stack_window *window, uint64_t address, size_t size) {
    return address - window->start <= window->size &&
           size <= window->size - (address - window->start);
}

static bool read_window(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct stack_window *window = CONTAINER_OF(reader, struct stack_window, reader);
    if (!holds(window, address, size)) {
        if (!window->live_tid) {
            reader->has_missed = true;
            reader->missed_address = address;
            return false;
        }
        window->start = address - MIN(address % SMALLEST_PAGE, window->capacity / 8);
        window->size =
            process_memory_read(window->live_tid, window->start, window->data, window->capacity);
        if (!holds(window, address, size))
            return false;
    }
    memcpy(out, window->data + (address - window->start), size);
    window->lowest = MIN(window->lowest, address);
    window->highest = MAX(window->highest, address + size);
    return true;
}

void stack_window_init(struct stack_window *window, uint64_t start, uint8_t *data,
                       size_t capacity) {
    *window = (struct stack_window){.reader = {read_window}, .start = start, .lowest = UINT64_MAX};
    window->data = data;
    window->capacity = capacity;
}

/* The kernel stops at the first page that it cannot read. Returns how many windows are done. */
static size_t fill_some(int tid, struct stack_window **windows, size_t count) {
    struct iovec local[MAX_VECTORS] = {0};
    struct iovec remote[MAX_VECTORS] = {0};
    for (size_t i = 0; i < count; i++) {
        local[i] = (struct iovec){windows[i]->data, windows[i]->capacity};
        remote[i] = remote_vector(windows[i]->start, windows[i]->capacity);
    }
    ssize_t result = process_vm_readv(tid, local, count, remote, count, 0);
    size_t left = MAX(result, 0);
    for (size_t i = 0; i < count; i++) {
        windows[i]->size = MIN(left, windows[i]->capacity);
        if (windows[i]->size < windows[i]->capacity)
            return i + 1;
        left -= windows[i]->size;
    }
    return count;
}

void stack_windows_fill(int tid, struct stack_window **windows, size_t count) {
    for (size_t done = 0; done < count;)
        done += fill_some(tid, windows + done, MIN(count - done, MAX_VECTORS));
}
