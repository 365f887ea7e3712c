/* What a process's descriptors lead to. It never touches the files, which could block. */
#pragma once

#include "support/address_table.h"
#include "support/arena.h"
#include "targets/wait.h"

/* Zero-initialize. */
struct open_files {
    /* A sleeping thread keeps its files, and only those with paths can be renamed. */
    struct address_table by_sleep; /* From a sleep and a descriptor to a struct open_file. */
    struct arena arena;
    /* The kernel is slow to list sockets, and the addresses of most never change. */
    GHashTable *settled; /* From an inode to the protocol and its line in the kernel's list. */
    GHashTable *lists;   /* From a protocol to its list, by inode. For one request. */
};

void open_files_deinit(struct open_files *files);
void open_files_finish_request(struct open_files *files);

/* `process` is the /proc/PID directory. */
struct open_file open_files_find(struct open_files *files, int process, int tid, int descriptor,
                                 uint64_t sleep_id);
