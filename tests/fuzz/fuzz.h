/* Each fuzz_NAME.c is a libFuzzer target. In an ordinary build, replay.c runs it on given files. */
#pragma once

#include "support/reader.h"

#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A descriptor of a file with these contents. */
static inline int file_with(struct bytes contents) {
    int descriptor = memfd_create("input", MFD_CLOEXEC);
    g_assert(write(descriptor, contents.data, contents.size) == (ssize_t)contents.size);
    return descriptor;
}

static inline char *path_of(int descriptor) {
    return g_strdup_printf("/proc/self/fd/%d", descriptor);
}

/* The input as memory, at address 0. */
struct input_memory {
    struct reader reader;
    struct bytes bytes;
};

static inline bool read_input(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct bytes bytes = bytes_slice(((struct input_memory *)reader)->bytes, address, size);
    return bytes.data && memcpy(out, bytes.data, size);
}
