#include "targets/process/capture/probe.h"

#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

enum {
    TEXT_SIZE = 1024,
    STATUS_SIZE = 8192,
};

static _Atomic long spare_files;
static _Atomic uint64_t sleep_count;
static bool has_schedstat;

void probe_allow_open_files(size_t count) {
    spare_files = (long)count;
}

/* A kernel without scheduler statistics lacks the file, or fills it with zeros. */
static void detect_schedstat(void) {
    g_autoptr(GString) text = g_string_new(NULL);
    has_schedstat =
        file_read_at(AT_FDCWD, "/proc/self/schedstat", text) && strcmp(text->str, "0 0 0\n") != 0;
}

void probe_init(struct probe *probe, int process, int tid) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect_schedstat);
    *probe = (struct probe){.process = process, .tid = tid};
    for (size_t i = 0; i < PROBE_FILE_COUNT; i++)
        probe->files[i] = -1;
}

void probe_deinit(struct probe *probe) {
    for (size_t i = 0; i < PROBE_FILE_COUNT; i++) {
        if (probe->files[i] >= 0) {
            close(probe->files[i]);
            spare_files++;
        }
        probe->files[i] = -1;
    }
}

static bool read_text(int descriptor, char *text, size_t size) {
    ssize_t count = pread(descriptor, text, size - 1, 0);
    text[MAX(count, 0)] = '\0';
    return count > 0;
}

/* False with errno set. */
static bool read_file(struct probe *probe, enum probe_file file, char *text, size_t size) {
    if (probe->files[file] >= 0) {
        if (read_text(probe->files[file], text, size))
            return true;
        probe_deinit(probe); /* The tid may since have passed to a new thread. */
    }
    const char *names[] = {has_schedstat ? "schedstat" : "status", "syscall", "stat", "comm"};
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", probe->tid, names[file]);
    int descriptor = openat(probe->process, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool ok = read_text(descriptor, text, size);
    if (ok && probe->keeps_files && spare_files > 0) {
        spare_files--;
        probe->files[file] = descriptor;
    } else {
        close(descriptor);
    }
    return ok;
}

static bool read_mark(struct probe *probe, char mark[PROBE_MARK_SIZE]) {
    if (has_schedstat)
        return read_file(probe, PROBE_MARK, mark, PROBE_MARK_SIZE);
    /* These counts change only when the thread leaves the processor, so its state matters too. */
    char status[STATUS_SIZE];
    if (!read_file(probe, PROBE_MARK, status, sizeof status))
        return false;
    snprintf(mark, PROBE_MARK_SIZE, "%.2s %" PRIu64 " %" PRIu64,
             procfs_status_field(status, "State"),
             procfs_status_number(status, "voluntary_ctxt_switches"),
             procfs_status_number(status, "nonvoluntary_ctxt_switches"));
    return true;
}

static bool parse_syscall(struct probe *probe, char *text) {
    if (!procfs_parse_syscall(text, probe->arch, &probe->call, &probe->registers))
        return false;
    probe->sleep_id = ++sleep_count;
    probe->stop_effect = stop_effect_on(probe->arch, probe->call.number, &probe->registers);
    return true;
}

/* Another thread can rename this one without waking it. */
static bool read_name(struct probe *probe) {
    char *name = probe->stat.name;
    if (!read_file(probe, PROBE_NAME, name, sizeof probe->stat.name))
        return false;
    name[strlen(name) - 1] = '\0';
    return true;
}

/* A copy made on a wrong guess is wasted, so a thread that had run last time is asked first. */
static bool seems_still_asleep(struct probe *probe) {
    if (!probe->registers.known || probe->stat.state != THREAD_SLEEPING)
        return false;
    if (probe->is_restless && !probe_confirm(probe))
        return false;
    probe->is_restless = false;
    return read_name(probe);
}

enum sighting probe_look(struct probe *probe, const struct arch *arch) {
    if (probe->arch == arch && seems_still_asleep(probe))
        return SEEN_BLOCKED;
    probe->registers.known = 0;
    probe->arch = arch;
    bool has_mark = probe->has_fresh_mark || read_mark(probe, probe->mark);
    probe->has_fresh_mark = false;
    char text[TEXT_SIZE];
    if (!has_mark || !read_file(probe, PROBE_STAT, text, sizeof text) ||
        !procfs_parse_stat(text, &probe->stat))
        return errno == ENOENT || errno == ESRCH ? SEEN_GONE : SEEN_HIDDEN;
    if (probe->stat.state == THREAD_EXITED)
        return SEEN_EXITED;
    if (probe->stat.state == THREAD_RUNNING)
        return SEEN_RUNNING;
    if (!read_file(probe, PROBE_SYSCALL, text, sizeof text))
        return errno == ESRCH ? SEEN_GONE : SEEN_HIDDEN;
    if (!parse_syscall(probe, text)) {
        probe->stat.state = THREAD_RUNNING;
        return SEEN_RUNNING;
    }
    return SEEN_BLOCKED;
}

bool probe_confirm(struct probe *probe) {
    char mark[PROBE_MARK_SIZE];
    bool has_mark = read_mark(probe, mark);
    if (has_mark && strcmp(mark, probe->mark) == 0)
        return true;
    probe->registers.known = 0;
    probe->is_restless = true;
    probe->has_fresh_mark = has_mark;
    if (has_mark)
        memcpy(probe->mark, mark, sizeof mark);
    return false;
}

bool probe_has_socket(const struct probe *probe, int descriptor) {
    char path[48];
    snprintf(path, sizeof path, "task/%d/fd/%d", probe->tid, descriptor);
    char kind[sizeof "socket:"] = "";
    return readlinkat(probe->process, path, kind, sizeof kind - 1) > 0 &&
           strcmp(kind, "socket:") == 0;
}

bool probe_would_notice_stop(const struct probe *probe) {
    if (probe->stop_effect != STOP_RESETS_SOCKET_TIMEOUT)
        return probe->stop_effect >= STOP_RESETS_TIMEOUT;
    return probe_has_socket(probe, (int)probe->call.arguments[0]);
}

GString *probe_read(const struct probe *probe, const char *name) {
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", probe->tid, name);
    GString *text = g_string_new(NULL);
    file_read_at(probe->process, path, text);
    return text;
}

/* The kernel's functions change names, as from do_poll to do_sys_poll, but keep these words. */
const char *probe_restarted_call(struct probe *probe) {
    static const char *const calls[] = {"poll", "futex"};
    if (probe->named_sleep_id == probe->sleep_id)
        return probe->restarted_call;
    probe->named_sleep_id = probe->sleep_id;
    probe->restarted_call = NULL;
    g_autoptr(GString) function = probe_read(probe, "wchan");
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        if (strstr(function->str, calls[i]) && probe_confirm(probe))
            probe->restarted_call = calls[i];
    }
    return probe->restarted_call;
}
