/* What a process's descriptors lead to. It never touches the files, which could block. */
#pragma once

#include "targets/wait.h"

/* Zero-initialize. The kernel is slow to list TCP sockets, so those that are connected or listen,
 * whose addresses are fixed, are remembered. */
struct open_files {
    GHashTable *settled; /* From an inode to the protocol and its line in the kernel's list. */
    GHashTable *lists;   /* From a protocol to its list, by inode. For one request. */
};

void open_files_deinit(struct open_files *files);
void open_files_finish_request(struct open_files *files);

/* `process` is the /proc/PID directory. */
struct open_file open_files_find(struct open_files *files, int process, int tid, int descriptor);
