#include "targets/process/trace/catcher_events.h"

#include "targets/process/access.h"
#include "targets/process/procfs.h"
#include "targets/process/trace/exemption.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

#define TAKE_TURN(catcher)                                                                         \
    g_autoptr(GRecMutexLocker) turn G_GNUC_UNUSED =                                                \
        g_rec_mutex_locker_new(&(catcher)->resident.turn)

enum {
    MAX_ROUNDS = 1000,
    MAX_REFUSALS = 20, /* A millisecond apart: another tool may be holding it for a moment. */
};

/* The arguments and results of a job for the catcher's thread. */
struct errand {
    struct catcher *catcher;
    int pid;
    int process;
    struct error *error;
    bool is_done;
    void *(*job)(void *);
    void *context;
};

static bool is_tracer_of(const struct catcher *catcher, int tid) {
    return procfs_read_status_number(tid, "TracerPid") == catcher->tid;
}

/* Such a process is a copy of stackd, until it execs. */
static bool is_our_child(int pid) {
    return waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Returns how many threads it had to try. `refused` gets one that it could not seize. */
static size_t seize_new_threads(struct errand *errand, const GArray *tids, int *refused) {
    struct catcher *catcher = errand->catcher;
    size_t count = 0;
    for (size_t i = 0; i < tids->len && !catcher->is_let_go; i++) {
        int tid = g_array_index(tids, int, i);
        struct task_stat stat;
        if (!procfs_read_stat(errand->process, tid, &stat) || stat.state == THREAD_EXITED ||
            is_tracer_of(catcher, tid))
            continue;
        catcher->is_let_go = count++ == 0 && !is_our_child(errand->pid) &&
                             exemption_of(tid, catcher->exemptions) == EXEMPT_SANITIZER;
        if (!catcher->is_let_go && !catcher_seize(catcher, tid) && errno != ESRCH)
            *refused = tid;
    }
    return count;
}

/* A thread that is not yet seized may start another, so list them until none is new. */
static bool seize_all(struct errand *errand) {
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    for (int round = 0, refusals = 0; round < MAX_ROUNDS; round++) {
        if (!procfs_list_threads(errand->process, tids))
            return FAIL(errand->error, ERROR_NO_SUCH_PROCESS, "process %d has exited", errand->pid);
        int refused = 0;
        if (seize_new_threads(errand, tids, &refused) == 0)
            return true;
        if (refused && ++refusals == MAX_REFUSALS) {
            access_explain_refusal(errand->process, errand->pid, refused, true, errand->error);
            return false;
        }
        if (refused)
            g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    return FAIL(errand->error, ERROR_LIMIT,
                "process %d starts threads faster than they can be traced", errand->pid);
}

static void *begin(void *argument) {
    struct errand *errand = argument;
    errand->catcher->tid = gettid();
    errand->is_done = seize_all(errand);
    return NULL;
}

static void catcher_free(struct catcher *catcher) {
    parking_deinit(&catcher->parking);
    g_hash_table_unref(catcher->exemptions);
    g_free(catcher);
}

struct catcher *catcher_create(int pid, int process, const struct catcher_options *options,
                               struct error *error) {
    struct catcher *catcher = g_new(struct catcher, 1);
    *catcher =
        (struct catcher){.options = *options, .pid = pid, .exemptions = exemption_cache_create()};
    parking_init(&catcher->parking);
    catcher_events_init(catcher);
    if (!resident_start(&catcher->resident)) {
        catcher_free(catcher);
        error_format(error, ERROR_SYSTEM, "cannot start a thread to trace the process");
        return NULL;
    }
    struct errand errand = {catcher, pid, process, error};
    resident_run(&catcher->resident, begin, &errand);
    if (!errand.is_done)
        g_clear_pointer(&catcher, catcher_destroy);
    return catcher;
}

void catcher_destroy(struct catcher *catcher) {
    resident_end(&catcher->resident);
    /* A join returns just before the kernel lets go of the tracees, and the thread's id after. */
    int64_t deadline = g_get_monotonic_time() + TRACER_PATIENCE_US;
    while (thread_is_of_process(catcher->tid, getpid()) && g_get_monotonic_time() < deadline)
        g_usleep(1);
    catcher_free(catcher);
}

bool catcher_traces(struct catcher *catcher, int pid) {
    TAKE_TURN(catcher);
    return catcher->options.follows_children ? is_tracer_of(catcher, pid) : !catcher->is_let_go;
}

static void *run_errand(void *argument) {
    struct errand *errand = argument;
    errand->job(errand->context);
    catcher_announce(errand->catcher);
    return NULL;
}

void catcher_run(struct catcher *catcher, void *(*job)(void *), void *context) {
    resident_run(&catcher->resident, run_errand,
                 &(struct errand){catcher, .job = job, .context = context});
}

static bool send_on_errand(struct catcher *catcher, void *(*job)(void *), int pid) {
    struct errand errand = {catcher, pid};
    catcher_run(catcher, job, &errand);
    return errand.is_done;
}

static void *begin_pause(void *argument) {
    struct errand *errand = argument;
    errand->is_done = catcher_traces(errand->catcher, errand->pid);
    if (errand->is_done) {
        parking_hold(&errand->catcher->parking, errand->pid)->is_paused = true;
        catcher_settle(errand->catcher, errand->pid);
    }
    return NULL;
}

bool catcher_pause(struct catcher *catcher, int pid) {
    return send_on_errand(catcher, begin_pause, pid);
}

static void *end_pause(void *argument) {
    struct errand *errand = argument;
    struct hold *hold = parking_hold(&errand->catcher->parking, errand->pid);
    hold->is_paused = false;
    parking_review(&errand->catcher->parking, hold);
    return NULL;
}

void catcher_resume(struct catcher *catcher, int pid) {
    send_on_errand(catcher, end_pause, pid);
}

static void *deliver(void *argument) {
    struct errand *errand = argument;
    struct hold *hold = parking_hold(&errand->catcher->parking, errand->pid);
    hold->is_delivered = hold->crash.tid != 0;
    parking_review(&errand->catcher->parking, hold);
    return NULL;
}

void catcher_deliver(struct catcher *catcher, int pid) {
    send_on_errand(catcher, deliver, pid);
}

bool catcher_crash(struct catcher *catcher, int pid, struct crash *crash) {
    TAKE_TURN(catcher);
    const struct hold *hold = parking_find_hold(&catcher->parking, pid);
    if (!hold || !hold->crash.tid || hold->is_delivered)
        return false;
    *crash = hold->crash;
    return true;
}

bool catcher_held_thread(struct catcher *catcher, int tid, struct tracee *copy) {
    TAKE_TURN(catcher);
    const struct tracee *tracee = parking_find(&catcher->parking, tid);
    if (!tracee || !parking_find_hold(&catcher->parking, tid))
        return false;
    *copy = *tracee;
    return true;
}

bool catcher_is_group_stopped(struct catcher *catcher, int tid) {
    TAKE_TURN(catcher);
    return g_hash_table_contains(catcher->parking.listening, GINT_TO_POINTER(tid));
}
