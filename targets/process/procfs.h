/* Parsers for the files under /proc/PID. Each takes a directory descriptor, which stays bound to
 * its process even if the pid is reused. */
#pragma once

#include "targets/target.h"

struct task_stat {
    char name[THREAD_NAME_SIZE];
    enum thread_state state;
    bool is_kernel_thread;
    int parent;
    int thread_count; /* Of its process, with a leader that has exited. */
    uint64_t user_ticks;
    uint64_t kernel_ticks;
    uint64_t start_ticks;
};

/* Opens that directory. -1 with errno set. */
int procfs_open(int pid);

/* Reads a file without the directory, for an id that cannot be reused. False with errno set. */
bool procfs_read_file(int tid, const char *name, GString *contents);

/* The number in a field of a status file, likewise. 0 if the thread has gone. */
int procfs_read_status_number(int tid, const char *name);

bool procfs_parse_stat(const char *text, struct task_stat *stat);

/* Adds the registers that a `syscall` file shows. False if the thread is running. */
bool procfs_parse_syscall(const char *text, const struct arch *arch, struct system_call *call,
                          struct registers *registers);

/* False if the thread has gone. */
bool procfs_read_stat(int process, int tid, struct task_stat *stat);

/* Its times are those of all threads, past and present. */
bool procfs_read_process_stat(int process, struct task_stat *stat);

/* Counts a leader that has exited, too. 0 if the process has gone. */
size_t procfs_count_threads(int process);

/* True only if every thread has. In the middle of an exec, a process can seem to have no live
 * thread by any other test. */
bool procfs_has_exited(int process);

/* Replaces `tids`, an array of int, with the process's threads in ascending order. False with
 * errno set if they could not be read. */
bool procfs_list_threads(int process, GArray *tids);

/* What follows "NAME:" in the text of a status file; "" if it has no such line. */
const char *procfs_status_field(const char *status, const char *name);

/* A field in decimal, and one in hexadecimal. 0 if there is none. */
uint64_t procfs_status_number(const char *status, const char *name);
uint64_t procfs_status_mask(const char *status, const char *name);

/* The pid in the innermost namespace, which is the one that the process knows. */
int procfs_status_own_pid(const char *status);
