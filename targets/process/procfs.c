#include "targets/process/procfs.h"

#include "support/scoped.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

enum {
    STAT_FIELD_STATE = 3, /* Numbered as in proc(5). */
    STAT_FIELD_PARENT = 4,
    STAT_FIELD_FLAGS = 9,
    STAT_FIELD_USER_TIME = 14,
    STAT_FIELD_KERNEL_TIME = 15,
    STAT_FIELD_THREAD_COUNT = 20,
    STAT_FIELD_START_TIME = 22,
    FLAG_EXITING = 0x4, /* Set before the thread gives up its memory, and then becomes a zombie. */
    FLAG_KERNEL_THREAD = 0x00200000,
    MAX_LISTINGS = 4,
    EXEC_DELAY_US = 200,
};

int procfs_open(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    /* pidfd_send_signal refuses a descriptor that was opened with O_PATH. */
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

bool procfs_read_file(int tid, const char *name, GString *contents) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tid, name);
    return file_read_at(AT_FDCWD, path, contents);
}

int procfs_read_status_number(int tid, const char *name) {
    g_autoptr(GString) status = g_string_new(NULL);
    procfs_read_file(tid, "status", status);
    return (int)procfs_status_number(status->str, name);
}

static enum thread_state state_of_letter(char letter) {
    switch (letter) {
    case 'R':
        return THREAD_RUNNING;
    case 'D':
        return THREAD_UNINTERRUPTIBLE;
    case 'T':
        return THREAD_STOPPED;
    case 't':
        return THREAD_TRACED;
    case 'Z':
    case 'X':
        return THREAD_EXITED;
    default:
        return THREAD_SLEEPING;
    }
}

/* The name is in brackets and may itself hold brackets, spaces and newlines. */
bool procfs_parse_stat(const char *text, struct task_stat *stat) {
    const char *open = strchr(text, '(');
    const char *field = strrchr(text, ')');
    if (!open || !field || field < open)
        return false;
    g_strlcpy(stat->name, open + 1, MIN((size_t)(field - open), sizeof stat->name));
    for (int number = STAT_FIELD_STATE; (field = strchr(field + 1, ' ')); number++) {
        if (number == STAT_FIELD_STATE) {
            stat->state = state_of_letter(field[1]);
        } else if (number == STAT_FIELD_PARENT) {
            stat->parent = (int)strtol(field, NULL, 10);
        } else if (number == STAT_FIELD_FLAGS) {
            uint64_t flags = strtoull(field, NULL, 10);
            stat->is_kernel_thread = flags & FLAG_KERNEL_THREAD;
            stat->state = flags & FLAG_EXITING ? THREAD_EXITED : stat->state;
        } else if (number == STAT_FIELD_USER_TIME) {
            stat->user_ticks = strtoull(field, NULL, 10);
        } else if (number == STAT_FIELD_KERNEL_TIME) {
            stat->kernel_ticks = strtoull(field, NULL, 10);
        } else if (number == STAT_FIELD_THREAD_COUNT) {
            stat->thread_count = (int)strtol(field, NULL, 10);
        } else if (number == STAT_FIELD_START_TIME) {
            stat->start_ticks = strtoull(field, NULL, 10);
            return true;
        }
    }
    return false;
}

static bool read_stat_at(int process, const char *path, struct task_stat *stat) {
    SCOPED_DESCRIPTOR file = openat(process, path, O_RDONLY | O_CLOEXEC);
    char text[1024];
    ssize_t size = file < 0 ? -1 : read(file, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    return procfs_parse_stat(text, stat);
}

bool procfs_read_stat(int process, int tid, struct task_stat *stat) {
    char path[32];
    snprintf(path, sizeof path, "task/%d/stat", tid);
    return read_stat_at(process, path, stat);
}

bool procfs_read_process_stat(int process, struct task_stat *stat) {
    return read_stat_at(process, "stat", stat);
}

size_t procfs_count_threads(int process) {
    struct stat status; /* A directory has two links, and one more for each directory in it. */
    return fstatat(process, "task", &status, 0) == 0 ? MAX(status.st_nlink, 2) - 2 : 0;
}

/* A leader that an exec is replacing counts the thread that execs too, and then counts none. */
bool procfs_has_exited(int process) {
    struct task_stat stat;
    return !procfs_read_process_stat(process, &stat) ||
           (stat.state == THREAD_EXITED && stat.thread_count == 1);
}

static int compare_tids(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

static void append_listing(DIR *directory, GArray *tids) {
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        if (tid > 0)
            g_array_append_val(tids, tid);
    }
    rewinddir(directory);
}

static void sort_without_repeats(GArray *tids) {
    g_array_sort(tids, compare_tids);
    int *tid = (int *)tids->data;
    size_t count = 0;
    for (size_t i = 0; i < tids->len; i++) {
        if (count == 0 || tid[i] != tid[count - 1])
            tid[count++] = tid[i];
    }
    g_array_set_size(tids, count);
}

/* When threads exit during a listing, the kernel loses its place and skips live ones. A listing
 * that comes out the same twice is whole. Failing that, several are joined. */
bool procfs_list_threads(int process, GArray *tids) {
    g_array_set_size(tids, 0);
    int tasks = openat(process, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = tasks < 0 ? NULL : fdopendir(tasks);
    if (!directory)
        return false;
    for (size_t listings = 0, previous = 0; listings < MAX_LISTINGS; listings++) {
        size_t latest = tids->len;
        append_listing(directory, tids);
        size_t count = tids->len - latest;
        int *tid = (int *)tids->data;
        if (count == 0 && !procfs_has_exited(process)) { /* An exec is changing the leader. */
            g_usleep(EXEC_DELAY_US);
            continue;
        }
        if (count == 0 || (count == latest - previous &&
                           memcmp(tid + previous, tid + latest, count * sizeof *tid) == 0)) {
            g_array_remove_range(tids, 0, latest);
            break;
        }
        previous = latest;
    }
    closedir(directory);
    sort_without_repeats(tids);
    return tids->len > 0;
}

const char *procfs_status_field(const char *status, const char *name) {
    char key[64];
    snprintf(key, sizeof key, "\n%s:", name);
    const char *line = strstr(status, key);
    return line ? line + strlen(key) : "";
}

uint64_t procfs_status_number(const char *status, const char *name) {
    return strtoull(procfs_status_field(status, name), NULL, 10);
}

uint64_t procfs_status_mask(const char *status, const char *name) {
    return strtoull(procfs_status_field(status, name), NULL, 16);
}

int procfs_status_own_pid(const char *status) {
    char *next = (char *)procfs_status_field(status, "NStgid");
    uint64_t pid = procfs_status_number(status, "Tgid");
    while (*next == '\t')
        pid = strtoull(next, &next, 10);
    return (int)pid;
}

/* "NUMBER ARG1 ... ARG6 SP PC" in a system call, "-1 SP PC" elsewhere, or "running". */
bool procfs_parse_syscall(const char *text, const struct arch *arch, struct system_call *call,
                          struct registers *registers) {
    char *next;
    long number = strtol(text, &next, 10);
    if (next == text)
        return false;
    call->number = number;
    for (size_t i = 0; number >= 0 && i < SYSCALL_ARGUMENTS; i++) {
        call->arguments[i] = word_wrap(arch->format, strtoull(next, &next, 16));
        registers_set(registers, arch->syscalls.argument_slots[i], call->arguments[i]);
    }
    registers_set(registers, arch->sp_slot, strtoull(next, &next, 16));
    registers_set(registers, arch->pc_slot, strtoull(next, &next, 16));
    return true;
}
