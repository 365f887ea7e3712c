#include "targets/process/process.h"

#include "support/scoped.h"
#include "targets/process/access.h"
#include "targets/process/capture/capture.h"
#include "targets/process/stack_window.h"
#include "targets/thread_signal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

enum {
    MAX_OPEN_FILES = 1 << 16,
    MAX_LOADS = 3,
};

struct process_target {
    struct process process;
    struct watch *watch; /* Set if the target has a monitor. */
    bool catches;
};

void process_targets_keep_files_open(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, MAX_OPEN_FILES));
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    /* Once there are threads, each doubling of the descriptor table waits milliseconds for RCU. */
    int count = (int)MIN(limit.rlim_cur, MAX_OPEN_FILES);
    int highest = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, count - 1);
    scoped_close(&highest);
    probe_allow_open_files(count / 2);
}

static bool is_refused(const struct process *process) {
    char byte;
    errno = 0;
    process_memory_read(process->map.tid, 0, &byte, 1);
    return errno == EPERM || errno == EACCES;
}

static bool has_exited(const struct process *process, struct error *error) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return FAIL(error, ERROR_SYSTEM, "cannot read process %d: %s", process->target.pid,
                    g_strerror(errno));
    return FAIL(error, ERROR_NO_SUCH_PROCESS, "process %d has exited", process->target.pid);
}

/* Access can be lost later too, as when a process changes its user. */
static bool check_access(struct process *process, struct error *error) {
    int pid = process->target.pid;
    errno = 0;
    if (!process_map_choose_thread(&process->map))
        return has_exited(process, error);
    if (is_refused(process)) {
        access_explain_refusal(process->directory, pid, process->map.tid, false, error);
        return false;
    }
    /* The thread whose files are read may exit meanwhile. */
    for (int tries = 0; !process->target.arch && tries < MAX_LOADS; tries++) {
        address_map_expire(process->target.map);
        address_map_load(process->target.map);
        if (!process_map_choose_thread(&process->map))
            return has_exited(process, error);
    }
    return process->target.arch ||
           FAIL(error, ERROR_UNSUPPORTED,
                "process %d runs a program whose architecture is unknown or not supported", pid);
}

bool process_explain_loss(struct process *process, struct error *error) {
    return check_access(process, error) && has_exited(process, error);
}

static bool check(struct target *target, enum thread_state *state, struct error *error) {
    struct process *process = (struct process *)target;
    if (!check_access(process, error))
        return false;
    struct control *control = process->control;
    SCOPED_LOCK(control_lock(control));
    enum thread_state shown = control_shown_state(control, process->map.tid, process->map.state);
    *state = control_crash(control, &(struct crash){0})          ? THREAD_STOPPED
             : control_is_paused(control)                        ? THREAD_PAUSED
             : shown == THREAD_STOPPED || shown == THREAD_TRACED ? shown
                                                                 : THREAD_RUNNING;
    return true;
}

/* Says which threads it is we who hold, and which has crashed. */
static void describe_holds(const struct process *process, GArray *threads) {
    struct crash crash = {0};
    control_crash(process->control, &crash);
    for (size_t i = 0; i < threads->len; i++) {
        struct thread *thread = &g_array_index(threads, struct thread, i);
        thread->state = control_shown_state(process->control, thread->tid, thread->state);
        if (thread->tid == crash.tid) {
            thread->state = THREAD_STOPPED;
            thread_set_signal(thread, process->target.arch, crash.signal, crash.code,
                              crash.address);
        }
    }
    if (crash.tid)
        thread_list_sort(threads);
}

/* A process has its main thread's name, which an exec changes. */
static void update_name(struct target *target, const GArray *threads) {
    const struct thread *leader = thread_list_find(threads, target->pid);
    if (leader)
        g_strlcpy(target->name, leader->name, sizeof target->name);
}

static bool list_threads(struct target *target, GArray *threads, struct error *error) {
    struct process *process = (struct process *)target;
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    if (!check_access(process, error))
        return false;
    SCOPED_LOCK(control_lock(process->control));
    if (!procfs_list_threads(process->directory, tids))
        return has_exited(process, error);
    for (size_t i = 0; i < tids->len; i++) {
        struct thread thread = {.tid = g_array_index(tids, int, i)};
        struct task_stat stat;
        if (!procfs_read_stat(process->directory, thread.tid, &stat))
            continue;
        g_strlcpy(thread.name, stat.name, sizeof thread.name);
        thread.state = stat.state;
        g_array_append_val(threads, thread);
    }
    describe_holds(process, threads);
    update_name(target, threads);
    return true;
}

static bool capture(struct target *target, const struct capture_request *request, GArray *threads,
                    struct error *error) {
    struct process *process = (struct process *)target;
    if (!check_access(process, error))
        return false;
    SCOPED_LOCK(control_lock(process->control));
    if (!process_capture(process, request, threads, error))
        return false;
    describe_holds(process, threads);
    update_name(target, threads);
    if (threads->len > 0)
        return true;
    if (request->tid == 0)
        return has_exited(process, error);
    return FAIL(error, ERROR_NO_SUCH_THREAD, "process %d has no thread %d; `threads` lists them",
                target->pid, request->tid);
}

static size_t read_memory(struct target *target, uint64_t runtime_address, void *out, size_t size) {
    return process_memory_read(((struct process *)target)->map.tid, runtime_address, out, size);
}

static bool pause_process(struct target *target, struct error *error) {
    struct process *process = (struct process *)target;
    SCOPED_LOCK(control_lock(process->control));
    if (process->holds_pause)
        return true;
    process->holds_pause = control_pause(process->control, process->directory, error);
    if (process->holds_pause)
        watch_count_pause(((struct process_target *)target)->watch, 1);
    return process->holds_pause;
}

static void end_pause(struct process_target *self) {
    if (!self->process.holds_pause)
        return;
    watch_count_pause(self->watch, -1);
    control_resume(self->process.control);
    self->process.holds_pause = false;
}

static void resume_process(struct target *target) {
    struct process_target *self = (struct process_target *)target;
    SCOPED_LOCK(control_lock(self->process.control));
    /* A crash that comes once the pause is over has yet to be seen by anyone. */
    bool delivers = self->catches && watch_has_crash(self->watch);
    end_pause(self);
    if (delivers)
        control_deliver(self->process.control);
}

bool target_is_process(const struct target *target) {
    return target->operations->capture == capture;
}

bool process_target_watch(struct target *target, bool catches, struct error *error) {
    struct process_target *self = (struct process_target *)target;
    struct process *process = &self->process;
    SCOPED_LOCK(control_lock(process->control));
    target->monitor = run_monitor_create();
    self->watch = control_watch(process->control, process->directory, target->monitor, error);
    self->catches =
        self->watch && catches && control_catch(process->control, process->directory, error);
    return self->watch && self->catches == catches;
}

bool process_target_is_caught(struct target *target) {
    struct process *process = (struct process *)target;
    SCOPED_LOCK(control_lock(process->control));
    return control_is_catching(process->control);
}

static void detach(struct target *target) {
    struct process_target *self = (struct process_target *)target;
    if (!target->monitor)
        return;
    run_monitor_close(target->monitor);
    SCOPED_LOCK(control_lock(self->process.control));
    end_pause(self);
    if (self->catches)
        control_uncatch(self->process.control);
    if (self->watch)
        control_unwatch(self->process.control, target->monitor);
    g_clear_pointer(&target->monitor, run_monitor_release);
}

static void destroy(struct target *target) {
    struct process *process = (struct process *)target;
    g_ptr_array_unref(process->threads);
    open_files_deinit(&process->open_files);
    pid_namespace_deinit(&process->ids);
    control_release(process->control);
    process_map_deinit(&process->map);
    close(process->directory);
    g_free(process);
}

/* Replaces a thread's id in `pid` with its process's. Returns -1 on failure. */
static int open_process(int *pid, struct error *error) {
    g_autoptr(GString) status = g_string_new(NULL);
    int directory = -1;
    if (procfs_read_file(*pid, "status", status)) {
        *pid = (int)procfs_status_number(status->str, "Tgid");
        directory = procfs_open(*pid);
    }
    if (directory < 0 && (errno == ENOENT || errno == ESRCH))
        error_format(error, ERROR_NO_SUCH_PROCESS, "there is no process %d", *pid);
    else if (directory < 0)
        error_format(error,
                     errno == EPERM || errno == EACCES ? ERROR_PERMISSION_DENIED : ERROR_SYSTEM,
                     "cannot open /proc/%d: %s", *pid, g_strerror(errno));
    return directory;
}

struct target *process_target_create(int pid, const struct target_options *options,
                                     struct error *error) {
    static const struct target_operations operations = {
        check, list_threads, capture, read_memory, pause_process, resume_process, destroy, detach};
    int directory = open_process(&pid, error);
    if (directory < 0)
        return NULL;
    struct task_stat stat = {0};
    procfs_read_stat(directory, pid, &stat);
    struct process *process = g_malloc0(sizeof(struct process_target));
    *process = (struct process){.target = {.operations = &operations, .pid = pid},
                                .directory = directory,
                                .ids.process = directory,
                                .control = control_acquire(pid, stat.start_ticks),
                                .threads = g_ptr_array_new_with_free_func(known_thread_destroy)};
    g_strlcpy(process->target.name, stat.name, sizeof process->target.name);
    process_map_init(&process->map, &process->target, directory);
    process->map.start_ticks = stat.start_ticks;
    if (target_init(&process->target, &process->map.source, options, error) &&
        (!stat.is_kernel_thread ||
         FAIL(error, ERROR_UNSUPPORTED, "%d is a kernel thread, which has no user stack", pid)) &&
        check_access(process, error)) {
        /* The next use must check the modules afresh. */
        address_map_finish_request(process->target.map);
        return &process->target;
    }
    target_destroy(&process->target);
    return NULL;
}
