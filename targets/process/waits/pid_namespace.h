/* From the ids that a process uses, in its memory and its calls, to those that we see. They differ
 * if it is in a pid namespace below ours. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Zero-initialize, and set `process`. */
struct pid_namespace {
    int process; /* The /proc/PID directory, borrowed. */
    bool knows_depth;
    int depth;
    GHashTable *threads; /* From the process's ids to ours, as last listed. */
    GHashTable *answers; /* The same, as checked in this request. */
    bool has_listed;     /* In this request. */
    GArray *children;    /* Likewise; or NULL. */
};

void pid_namespace_deinit(struct pid_namespace *ids);
void pid_namespace_finish_request(struct pid_namespace *ids);

bool pid_namespace_is_nested(struct pid_namespace *ids);

/* 0 unless the process has a live thread that it knows as `own_tid`. */
int pid_namespace_find_thread(struct pid_namespace *ids, int own_tid);

enum child_choice {
    CHILD_ANY,
    CHILD_BY_PID,
    CHILD_BY_GROUP, /* 0 is the process's own group. */
};

/* A new array of int: the process's children that match. */
GArray *pid_namespace_find_children(struct pid_namespace *ids, enum child_choice choice,
                                    int own_id);
