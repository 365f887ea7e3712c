/* What the parts of targets/process/ share about one process. */
#pragma once

#include "targets/process/process_map.h"
#include "targets/process/trace/control.h"
#include "targets/process/waits/open_files.h"
#include "targets/process/waits/pid_namespace.h"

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
