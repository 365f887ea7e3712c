/* Looks after the command of `stackd run` and its tree: passes signals on, collects the dead, and
 * ends them all when told to. For the main thread, which is the one that orphans are given to. */
#pragma once

#include "cli/run_launch.h"
#include "cli/run_reporter.h"
#include "targets/target.h"

#include <pthread.h>

/* Set `reporter` and `launch`, and zero the rest. */
struct supervisor {
    struct reporter *reporter;
    struct launch launch;
    struct catcher *catcher; /* NULL unless it catches. */
    pthread_t thread;
    /* While it is held, and the command has not ended, its pid is its own. */
    pthread_mutex_t lock;
    bool has_ended;
    int wait_status;
    struct untraced {
        size_t count;                /* Of the processes that the catcher has let go. */
        char name[THREAD_NAME_SIZE]; /* Of the last. */
        enum exemption reason;
    } untraced;
    bool has_children;
    bool has_alarm;
    int stop_signal; /* We are to stop, once the command has. */
    int64_t stop_deadline;
};

/* Lets the command begin. On failure it never does. */
bool supervisor_start(struct supervisor *supervisor, bool catches, struct error *error);

/* False if the deadline, or a SIGALRM, came before the command's end. */
bool supervisor_await_command(struct supervisor *supervisor, int64_t deadline);

void supervisor_await_reporter(struct supervisor *supervisor);

struct untraced supervisor_untraced(struct supervisor *supervisor);

/* Sends SIGTERM to the tree, and SIGKILL after `grace_us`. False if some process outlives both. */
bool supervisor_end_tree(struct supervisor *supervisor, int64_t grace_us);
