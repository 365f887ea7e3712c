/* Gets the stacks of a live process's threads, disturbing each as little as it can. */
#pragma once

#include "targets/process/control.h"
#include "targets/process/open_files.h"
#include "targets/process/pid_namespace.h"
#include "targets/process/probe.h"
#include "targets/process/process_map.h"
#include "targets/process/transfer_guard.h"

/* What is remembered about a thread between requests. None of it can change an answer. */
struct known_thread {
    struct probe probe;
    size_t stack_size; /* The bytes that its last walk read; 0 before the first. */
    bool is_scattered; /* Its last walk read too far and wide for one copy. */
    struct transfer_guard guard;
};

void known_thread_destroy(void *known);

struct process {
    struct target target;
    int directory; /* /proc/PID, which stays bound to this process if the pid is reused. */
    struct process_map map;
    struct control *control;
    bool holds_pause;
    GPtrArray *threads;       /* Of struct known_thread, in order of tid. */
    unsigned steady_listings; /* How many in a row have found just those threads. */
    size_t capture_count;
    struct open_files open_files;
    struct pid_namespace ids;
};

/* Says why the process can no longer be read, and returns false. */
bool process_explain_loss(struct process *process, struct error *error);

/* The caller holds the control's lock. */
bool process_capture(struct process *process, const struct capture_request *request,
                     GArray *threads, struct error *error);
