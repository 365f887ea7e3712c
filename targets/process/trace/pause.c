#include "targets/process/trace/pause.h"

#include "support/address_table.h"
#include "support/scoped.h"
#include "support/thread.h"
#include "targets/process/access.h"
#include "targets/process/procfs.h"

#include <fcntl.h>

enum {
    ATTEND_EVERY_US = 50000,
    MAX_ROUNDS = 1000,
    MAX_EXECS = 20,
    MAX_REFUSALS = 20, /* A millisecond apart: another tool may be holding it for a moment. */
};

struct pause {
    int pid;
    int process; /* Its own, as the pause may outlive the target that began it. */
    pthread_t thread;
    GPtrArray *tracees;
    struct address_table known; /* Every tracee, by tid. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_ready;
    bool is_over;
    bool has_failed;
    bool met_exec;
    struct error error;
};

/* Returns how many threads it has marked to be seized. `refused` gets one that was before. */
static size_t enlist(struct pause *pause, const GArray *tids, int *refused) {
    size_t count = 0;
    for (size_t i = 0; i < tids->len; i++) {
        int tid = g_array_index(tids, int, i);
        struct tracee *tracee = address_table_get(&pause->known, tid);
        struct task_stat stat;
        if ((tracee && tracee->state != TRACEE_REFUSED) ||
            !procfs_read_stat(pause->process, tid, &stat) || stat.state == THREAD_EXITED)
            continue;
        if (tracee) {
            *refused = tid;
        } else {
            tracee = g_new(struct tracee, 1);
            g_ptr_array_add(pause->tracees, tracee);
            address_table_put(&pause->known, tid, tracee);
        }
        *tracee = (struct tracee){tid, .restarts_timeouts = true,
                                  .is_unlikely_to_stop = stat.state == THREAD_UNINTERRUPTIBLE};
        count++;
    }
    return count;
}

/* After an exec, the leader's id stands for another thread than the one that we seized. */
static bool has_met_exec(const struct pause *pause) {
    for (size_t i = 0; i < pause->tracees->len; i++) {
        if (((struct tracee *)pause->tracees->pdata[i])->state == TRACEE_RENAMED)
            return true;
    }
    const struct tracee *leader = address_table_get(&pause->known, pause->pid);
    struct task_stat stat;
    return leader && (leader->state == TRACEE_STOPPED || leader->state == TRACEE_GONE) &&
           procfs_read_stat(pause->process, pause->pid, &stat) && stat.state != THREAD_TRACED &&
           stat.state != THREAD_EXITED;
}

static bool is_holding_any(const struct pause *pause) {
    for (size_t i = 0; i < pause->tracees->len; i++) {
        const struct tracee *tracee = pause->tracees->pdata[i];
        if (tracee->state == TRACEE_STOPPED || tracee->state == TRACEE_SEIZED)
            return true;
    }
    return false;
}

/* A thread that is still running may start another, so list them until none is new. */
static bool stop_all(struct pause *pause) {
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    for (int round = 0, refusals = 0; round < MAX_ROUNDS; round++) {
        if (!procfs_list_threads(pause->process, tids))
            return FAIL(&pause->error, ERROR_NO_SUCH_PROCESS, "process %d has exited", pause->pid);
        int refused = 0;
        bool is_done = enlist(pause, tids, &refused) == 0;
        pause->met_exec = has_met_exec(pause) || (is_done && !is_holding_any(pause));
        if (pause->met_exec)
            return FAIL(&pause->error, ERROR_NO_SUCH_PROCESS,
                        "process %d is exiting, or execs faster than it can be stopped",
                        pause->pid);
        if (is_done)
            return true;
        if (refused && ++refusals == MAX_REFUSALS) {
            access_explain_refusal(pause->process, pause->pid, refused, true, &pause->error);
            return false;
        }
        if (refused)
            g_usleep(G_TIME_SPAN_MILLISECOND);
        tracer_stop((struct tracee **)pause->tracees->pdata, pause->tracees->len, NULL);
    }
    return FAIL(&pause->error, ERROR_LIMIT,
                "process %d starts threads faster than they can be stopped", pause->pid);
}

static void *hold(void *argument) {
    struct pause *pause = argument;
    SCOPED_LOCK(&pause->lock);
    pause->has_failed = !stop_all(pause);
    struct tracee **tracees = (struct tracee **)pause->tracees->pdata;
    pause->is_ready = true;
    pthread_cond_signal(&pause->changed);
    while (!pause->is_over) {
        thread_wait_until(&pause->changed, &pause->lock, g_get_monotonic_time() + ATTEND_EVERY_US);
        tracer_attend(tracees, pause->tracees->len);
    }
    for (size_t i = 0; i < pause->tracees->len; i++)
        tracer_release(tracees[i]);
    tracer_settle(pause->process, tracees, pause->tracees->len);
    return NULL;
}

void pause_destroy(struct pause *pause) {
    if (pause->is_ready) {
        pthread_mutex_lock(&pause->lock);
        pause->is_over = true;
        pthread_cond_signal(&pause->changed);
        pthread_mutex_unlock(&pause->lock);
        pthread_join(pause->thread, NULL);
    }
    address_table_deinit(&pause->known);
    g_ptr_array_unref(pause->tracees);
    scoped_close(&pause->process);
    g_free(pause);
}

static bool start_holding(struct pause *pause) {
    SCOPED_LOCK(&pause->lock);
    if (pthread_create(&pause->thread, NULL, hold, pause) != 0)
        return FAIL(&pause->error, ERROR_SYSTEM, "cannot start a thread to hold the process");
    while (!pause->is_ready)
        pthread_cond_wait(&pause->changed, &pause->lock);
    return !pause->has_failed;
}

struct pause *pause_create(int pid, int process, struct error *error) {
    for (int tries = 1;; tries++) {
        struct pause *pause = g_new(struct pause, 1);
        *pause =
            (struct pause){pid, fcntl(process, F_DUPFD_CLOEXEC, 0),
                           .tracees = g_ptr_array_new_with_free_func(g_free),
                           .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        if (start_holding(pause))
            return pause;
        bool may_retry = pause->met_exec && tries < MAX_EXECS;
        *error = pause->error;
        pause_destroy(pause);
        if (!may_retry)
            return NULL;
    }
}

const struct tracee *pause_held_thread(struct pause *pause, int tid) {
    SCOPED_LOCK(&pause->lock);
    const struct tracee *tracee = address_table_get(&pause->known, tid);
    return tracee && tracee->state == TRACEE_STOPPED ? tracee : NULL;
}
