/* A process and its descendants, as /proc shows them at one moment. */
#pragma once

#include "targets/target.h"

struct tree_member {
    int pid;
    int parent;
    int depth; /* 0 for the root. */
    uint64_t start_ticks;
    char name[THREAD_NAME_SIZE];
};

/* Fails if /proc is of another pid namespace, where our numbers name strangers. Lists are then
 * empty. */
bool tree_check_procfs(struct error *error);

/* An array of struct tree_member, each before its children, and those oldest first. It leaves out
 * the caller and descendants that have exited, and is empty if there is no such process. A
 * thread's id stands for its process. */
GArray *tree_list(int root);

/* Does nothing if the member has gone, even if another process has its pid by now. */
void tree_member_signal(const struct tree_member *member, int signal);
