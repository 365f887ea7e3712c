#include "targets/process/control.h"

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

struct control {
    int pid;
    uint64_t start_ticks;
    size_t references;
    pthread_mutex_t lock;
    struct pause *pause;
    size_t pause_count; /* With no `pause`, it is a catcher that holds the process. */
    struct watch *watch;
    struct catcher *catcher;
    size_t catch_count;
    struct tracee lent;
};

static pthread_mutex_t controls_lock = PTHREAD_MUTEX_INITIALIZER;
static GSList *controls;
static struct catcher *tree_catcher;

struct control *control_acquire(int pid, uint64_t start_ticks) {
    SCOPED_LOCK(&controls_lock);
    for (GSList *item = controls; item; item = item->next) {
        struct control *control = item->data;
        if (control->pid == pid && control->start_ticks == start_ticks) {
            control->references++;
            return control;
        }
    }
    struct control *control = g_new(struct control, 1);
    *control =
        (struct control){pid, start_ticks, .references = 1, .lock = PTHREAD_MUTEX_INITIALIZER};
    controls = g_slist_prepend(controls, control);
    return control;
}

void control_release(struct control *control) {
    SCOPED_LOCK(&controls_lock);
    if (--control->references == 0) {
        controls = g_slist_remove(controls, control);
        g_free(control);
    }
}

pthread_mutex_t *control_lock(struct control *control) {
    return &control->lock;
}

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

static void pause_destroy(struct pause *pause) {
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

void control_use_tree_catcher(struct catcher *catcher) {
    tree_catcher = catcher;
}

static struct catcher *catcher_of(const struct control *control) {
    return control->catcher ? control->catcher : tree_catcher;
}

bool control_is_catching(const struct control *control) {
    return catcher_of(control) && catcher_traces(catcher_of(control), control->pid);
}

bool control_run(struct control *control, void *(*job)(void *), void *context) {
    if (!control_is_catching(control))
        return tracer_run(job, context);
    catcher_run(catcher_of(control), job, context);
    return true;
}

static bool begin_pause(struct control *control, int process, struct error *error) {
    if (catcher_of(control) && catcher_pause(catcher_of(control), control->pid))
        return true;
    for (int tries = 1; !control->pause; tries++) {
        struct pause *pause = g_new(struct pause, 1);
        *pause =
            (struct pause){control->pid, fcntl(process, F_DUPFD_CLOEXEC, 0),
                           .tracees = g_ptr_array_new_with_free_func(g_free),
                           .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
        if (start_holding(pause)) {
            control->pause = pause;
            break;
        }
        bool may_retry = pause->met_exec && tries < MAX_EXECS;
        *error = pause->error;
        pause_destroy(pause);
        if (!may_retry)
            return false;
    }
    return true;
}

bool control_pause(struct control *control, int process, struct error *error) {
    if (control->pause_count == 0 && !begin_pause(control, process, error))
        return false;
    control->pause_count++;
    return true;
}

/* A catcher that no one wants is kept for as long as it holds a pause. */
static void drop_unused_catcher(struct control *control) {
    if (control->catch_count == 0 && (control->pause_count == 0 || control->pause))
        g_clear_pointer(&control->catcher, catcher_destroy);
}

void control_resume(struct control *control) {
    if (--control->pause_count > 0)
        return;
    if (!control->pause)
        catcher_resume(catcher_of(control), control->pid);
    g_clear_pointer(&control->pause, pause_destroy);
    drop_unused_catcher(control);
}

bool control_is_paused(const struct control *control) {
    return control->pause_count > 0 || control_crash(control, &(struct crash){0});
}

const struct tracee *control_paused_thread(struct control *control, int tid) {
    if (!control->pause) {
        struct catcher *catcher = catcher_of(control);
        return catcher && catcher_held_thread(catcher, tid, &control->lent) ? &control->lent : NULL;
    }
    SCOPED_LOCK(&control->pause->lock);
    const struct tracee *tracee = address_table_get(&control->pause->known, tid);
    return tracee && tracee->state == TRACEE_STOPPED ? tracee : NULL;
}

enum thread_state control_shown_state(const struct control *control, int tid,
                                      enum thread_state state) {
    if (state != THREAD_TRACED)
        return state;
    if (control_is_paused(control)) /* Then no thread can have another tracer. */
        return THREAD_PAUSED;
    if (!control_is_catching(control))
        return state;
    return catcher_is_group_stopped(catcher_of(control), tid) ? THREAD_STOPPED : THREAD_RUNNING;
}

struct watch *control_watch(struct control *control, int process, struct run_monitor *monitor,
                            struct error *error) {
    if (!control->watch)
        control->watch = watch_create(control->pid, process, error);
    if (control->watch)
        watch_add(control->watch, monitor);
    return control->watch;
}

void control_unwatch(struct control *control, struct run_monitor *monitor) {
    if (watch_remove(control->watch, monitor) == 0)
        g_clear_pointer(&control->watch, watch_destroy);
}

static void on_crash(void *watch, const struct crash *crash) {
    watch_note_crash(watch, crash->tid, crash->signal);
}

static void on_death(void *watch, int tid, int wait_status) {
    watch_note_death(watch, tid, wait_status);
}

bool control_catch(struct control *control, int process, struct error *error) {
    if (control->pause)
        return FAIL(error, ERROR_ALREADY_TRACED,
                    "process %d is paused through a handle without \"catch\"; resume it first",
                    control->pid);
    if (!control->catcher)
        control->catcher = catcher_create(
            control->pid, process,
            &(struct catcher_options){.on_crash = on_crash, on_death, control->watch}, error);
    control->catch_count += control->catcher != NULL;
    return control->catcher != NULL;
}

void control_uncatch(struct control *control) {
    if (--control->catch_count == 0)
        control_deliver(control);
    drop_unused_catcher(control);
}

bool control_crash(const struct control *control, struct crash *crash) {
    return catcher_of(control) && catcher_crash(catcher_of(control), control->pid, crash);
}

void control_deliver(struct control *control) {
    if (!control_crash(control, &(struct crash){0}))
        return;
    watch_note_crash(control->watch, 0, 0);
    catcher_deliver(control->catcher, control->pid);
}
