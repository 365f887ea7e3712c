#include "targets/process/trace/control.h"

#include "support/scoped.h"
#include "targets/process/trace/pause.h"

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
    control->pause = pause_create(control->pid, process, error);
    return control->pause != NULL;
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
    return pause_held_thread(control->pause, tid);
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
