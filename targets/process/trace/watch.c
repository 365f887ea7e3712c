#include "targets/process/trace/watch.h"

#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    STAT_FIELD_STATE = 3, /* Numbered as in proc(5). */
    STAT_FIELD_WAIT_CHANNEL = 35,
    STAT_FIELD_EXIT_CODE = 52,
    STATUS_UNKNOWN = -1,
};

/* The kernel's struct pidfd_info, which has the status from Linux 6.15 on. */
struct exit_info {
    uint64_t mask;
    uint32_t others[13];
    int32_t wait_status;
};

#define GET_EXIT_INFO _IOWR(0xff, 11, struct exit_info)
#define HAS_EXIT_INFO (1 << 3)

struct watch {
    int pid;
    int process;
    int pidfd;
    int quit; /* An eventfd. */
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    GSList *monitors;
    int pause_count;
    struct run_status status;
};

static void publish(struct watch *watch, struct run_status status) {
    if (watch->status.state == THREAD_EXITED || watch->status.state == status.state)
        return;
    watch->status = status;
    for (GSList *item = watch->monitors; item; item = item->next)
        run_monitor_publish(item->data, &status);
}

static void publish_pauses(struct watch *watch) {
    publish(watch, (struct run_status){watch->pause_count > 0 ? THREAD_PAUSED : THREAD_RUNNING});
}

static struct run_status status_with_signal(enum thread_state state, int tid, int signal) {
    struct run_status status = {state, tid};
    if (sigabbrev_np(signal))
        g_snprintf(status.signal, sizeof status.signal, "SIG%s", sigabbrev_np(signal));
    else
        g_snprintf(status.signal, sizeof status.signal, "signal %d", signal);
    return status;
}

void watch_count_pause(struct watch *watch, int change) {
    SCOPED_LOCK(&watch->lock);
    watch->pause_count += change;
    if (watch->status.state != THREAD_STOPPED)
        publish_pauses(watch);
}

void watch_note_crash(struct watch *watch, int tid, int signal) {
    SCOPED_LOCK(&watch->lock);
    if (tid)
        publish(watch, status_with_signal(THREAD_STOPPED, tid, signal));
    else
        publish_pauses(watch);
}

bool watch_has_crash(struct watch *watch) {
    SCOPED_LOCK(&watch->lock);
    return watch->status.state == THREAD_STOPPED;
}

void watch_note_death(struct watch *watch, int tid, int wait_status) {
    if (tid != watch->pid)
        return;
    SCOPED_LOCK(&watch->lock);
    if (wait_status == STATUS_UNKNOWN)
        publish(watch, (struct run_status){THREAD_EXITED, .exit_code = -1});
    else if (WIFSIGNALED(wait_status))
        publish(watch, status_with_signal(THREAD_EXITED, 0, WTERMSIG(wait_status)));
    else
        publish(watch, (struct run_status){THREAD_EXITED, .exit_code = WEXITSTATUS(wait_status)});
}

/* A reader without the right to trace the process is given 0 in both of the fields. */
static int status_of_zombie(int process) {
    g_autoptr(GString) text = g_string_new(NULL);
    const char *rest = file_read_at(process, "stat", text) ? strrchr(text->str, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(rest ? rest + strlen(") ") : "", " ", 0);
    if (g_strv_length(fields) <= STAT_FIELD_EXIT_CODE - STAT_FIELD_STATE)
        return STATUS_UNKNOWN;
    int status = (int)strtol(fields[STAT_FIELD_EXIT_CODE - STAT_FIELD_STATE], NULL, 10);
    bool is_shown = strcmp(fields[STAT_FIELD_WAIT_CHANNEL - STAT_FIELD_STATE], "0") != 0;
    return status != 0 || is_shown ? status : STATUS_UNKNOWN;
}

static int status_of_reaped(int pidfd) {
    struct exit_info info = {HAS_EXIT_INFO};
    return ioctl(pidfd, GET_EXIT_INFO, &info) == 0 && info.mask & HAS_EXIT_INFO ? info.wait_status
                                                                                : STATUS_UNKNOWN;
}

static void *await_exit(void *argument) {
    struct watch *watch = argument;
    struct pollfd files[] = {{watch->pidfd, POLLIN}, {watch->quit, POLLIN}};
    while (poll(files, G_N_ELEMENTS(files), -1) < 0 && errno == EINTR)
        continue;
    if (files[0].revents) {
        int status = status_of_zombie(watch->process);
        watch_note_death(watch, watch->pid,
                         status == STATUS_UNKNOWN ? status_of_reaped(watch->pidfd) : status);
    }
    return NULL;
}

static bool start(struct watch *watch, int process, struct error *error) {
    /* If the directory still has files after the pidfd is open, both are of one process. */
    if ((watch->process = fcntl(process, F_DUPFD_CLOEXEC, 0)) >= 0 &&
        (watch->quit = eventfd(0, EFD_CLOEXEC)) >= 0 &&
        (watch->pidfd = (int)syscall(SYS_pidfd_open, watch->pid, 0)) >= 0 &&
        faccessat(process, "stat", F_OK, 0) == 0 &&
        (errno = pthread_create(&watch->thread, NULL, await_exit, watch)) == 0)
        return true;
    if (errno == ESRCH || errno == ENOENT)
        return FAIL(error, ERROR_NO_SUCH_PROCESS, "process %d has exited", watch->pid);
    return FAIL(error, ERROR_SYSTEM, "cannot watch process %d: %s", watch->pid, g_strerror(errno));
}

struct watch *watch_create(int pid, int process, struct error *error) {
    struct watch *watch = g_new(struct watch, 1);
    *watch = (struct watch){
        pid, -1, -1, -1, .lock = PTHREAD_MUTEX_INITIALIZER, .status.state = THREAD_RUNNING};
    watch->has_thread = start(watch, process, error);
    if (!watch->has_thread)
        g_clear_pointer(&watch, watch_destroy);
    return watch;
}

void watch_destroy(struct watch *watch) {
    if (watch->has_thread) {
        eventfd_write(watch->quit, 1);
        pthread_join(watch->thread, NULL);
    }
    scoped_close(&watch->process);
    scoped_close(&watch->pidfd);
    scoped_close(&watch->quit);
    g_free(watch);
}

void watch_add(struct watch *watch, struct run_monitor *monitor) {
    SCOPED_LOCK(&watch->lock);
    watch->monitors = g_slist_prepend(watch->monitors, monitor);
    run_monitor_publish(monitor, &watch->status);
}

size_t watch_remove(struct watch *watch, struct run_monitor *monitor) {
    SCOPED_LOCK(&watch->lock);
    watch->monitors = g_slist_remove(watch->monitors, monitor);
    return g_slist_length(watch->monitors);
}
