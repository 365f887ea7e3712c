#include "support/file.h"

#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    READ_SIZE = 16 << 10
};

bool file_identify(int descriptor, struct file_identity *identity) {
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return false;
    *identity = (struct file_identity){
        .device = status.st_dev,
        .inode = status.st_ino,
        .size = (uint64_t)status.st_size,
        .modified_ns = (uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec,
    };
    return true;
}

static int locate(int root, const char *path) {
    if (root == FILE_OUR_ROOT)
        return open(path, O_PATH | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

int file_open_regular(int root, const char *path) {
    SCOPED_DESCRIPTOR location = locate(root, path);
    struct stat status;
    if (location < 0 || fstat(location, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", location);
    return open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

bool file_read_at(int directory, const char *path, GString *contents) {
    SCOPED_DESCRIPTOR file = openat(directory, path, O_RDONLY | O_CLOEXEC);
    g_string_truncate(contents, 0);
    if (file < 0)
        return false;
    for (;;) {
        size_t length = contents->len;
        g_string_set_size(contents, length + READ_SIZE);
        ssize_t count = TEMP_FAILURE_RETRY(read(file, contents->str + length, READ_SIZE));
        g_string_truncate(contents, length + MAX(count, 0));
        if (count <= 0)
            return count == 0;
    }
}

bool file_write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            TEMP_FAILURE_RETRY(write(descriptor, (const char *)data + done, size - done));
        if (count < 0)
            return false;
        done += (size_t)count;
    }
    return true;
}
