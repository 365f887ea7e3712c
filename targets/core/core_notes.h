/* What a core's notes say: the process, its threads and its mapped files. The layouts are those of
 * Linux, which gcore and qemu follow. */
#pragma once

#include "targets/core/core_file.h"
#include "targets/target.h"

struct core_thread {
    struct thread thread; /* With no stack and no message. */
    struct registers registers;
};

struct core_notes {
    int pid;
    char name[THREAD_NAME_SIZE];
    GArray *threads; /* Of struct core_thread. Only the first can have a signal. */
    struct bytes auxv;
    GArray *files; /* Of struct region, from NT_FILE. Neighbours with one path share an inode. */
    struct faults faults; /* What was damaged, and so left out. */
};

/* Takes in all that can be read, which may be no thread at all. */
void core_notes_init(struct core_notes *notes, struct core_file *file, const struct arch *arch);

/* It may also be all zero. */
void core_notes_deinit(struct core_notes *notes);
