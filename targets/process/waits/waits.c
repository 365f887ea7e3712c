#include "targets/process/waits/waits.h"

#include "targets/process/call_names.h"
#include "targets/process/stack_window.h"
#include "targets/process/waits/deadlocks.h"
#include "targets/process/waits/parked_thread.h"

#include <stdio.h>
#include <sys/wait.h>

enum {
    MAX_FILES = 16,
    MAX_SCANNED_FILES = 1 << 12,
    POLL_ENTRY_SIZE = 8,
    WINDOW_SIZE = 256,
    WAIT_BY_PIDFD = 3,
};

struct inquiry {
    struct process *process;
    struct reader *memory;
    struct data_format format;
    const struct thread *thread;
    struct thread_wait *wait;
    GArray *locks; /* Of struct held_lock. */
};

/* `arguments` start at the one that the table names. */
typedef void describer(const struct inquiry *inquiry, const uint64_t *arguments);

static void add_file(const struct inquiry *inquiry, int descriptor) {
    struct process *process = inquiry->process;
    struct thread_wait *wait = inquiry->wait;
    if (wait->files && wait->files->len == MAX_FILES)
        wait->has_more_files = true;
    else if (descriptor >= 0)
        thread_wait_add_file(wait,
                             open_files_find(&process->open_files, process->directory,
                                             inquiry->thread->tid, descriptor, wait->sleep_id));
}

static void describe_file(const struct inquiry *inquiry, const uint64_t *arguments) {
    add_file(inquiry, (int)arguments[0]);
}

static void describe_two_files(const struct inquiry *inquiry, const uint64_t *arguments) {
    add_file(inquiry, (int)arguments[0]);
    add_file(inquiry, (int)arguments[1]);
}

/* An offset follows each descriptor. */
static void describe_splice(const struct inquiry *inquiry, const uint64_t *arguments) {
    add_file(inquiry, (int)arguments[0]);
    add_file(inquiry, (int)arguments[2]);
}

static void describe_path(const struct inquiry *inquiry, const uint64_t *arguments) {
    char path[PATH_MAX];
    size_t size = process_memory_read(inquiry->thread->tid, arguments[0], path, sizeof path);
    if (memchr(path, '\0', size))
        thread_wait_add_file(inquiry->wait, (struct open_file){-1, g_strdup(path)});
}

static void describe_poll(const struct inquiry *inquiry, const uint64_t *arguments) {
    uint32_t count = arguments[1];
    uint64_t descriptor;
    for (size_t i = 0; i < MIN(count, MAX_SCANNED_FILES) && !inquiry->wait->has_more_files; i++) {
        if (reader_number(inquiry->memory, arguments[0] + i * POLL_ENTRY_SIZE, sizeof(int32_t),
                          inquiry->format.big_endian, &descriptor) &&
            (int32_t)descriptor >= 0)
            add_file(inquiry, (int)descriptor);
    }
    inquiry->wait->has_more_files |= count > MAX_SCANNED_FILES;
}

static void describe_select(const struct inquiry *inquiry, const uint64_t *arguments) {
    uint32_t count = arguments[0];
    size_t bits = 8 * inquiry->format.word_size;
    for (size_t first = 0; first < MIN(count, MAX_SCANNED_FILES); first += bits) {
        uint64_t any = 0;
        uint64_t word;
        for (const uint64_t *set = arguments + 1; set <= arguments + 3; set++) {
            if (*set && reader_word(inquiry->memory, *set + first / 8, inquiry->format, &word))
                any |= word;
        }
        for (size_t bit = 0; bit < bits && first + bit < count; bit++) {
            if (any >> bit & 1)
                add_file(inquiry, (int)(first + bit));
        }
    }
    inquiry->wait->has_more_files |= count > MAX_SCANNED_FILES;
}

static void find_children(const struct inquiry *inquiry, enum child_choice choice, int own_id) {
    inquiry->wait->kind = WAIT_CHILD;
    inquiry->wait->children = pid_namespace_find_children(&inquiry->process->ids, choice, own_id);
}

static void describe_waitpid(const struct inquiry *inquiry, const uint64_t *arguments) {
    int64_t pid = (int32_t)arguments[0];
    find_children(inquiry,
                  pid == -1 ? CHILD_ANY
                  : pid > 0 ? CHILD_BY_PID
                            : CHILD_BY_GROUP,
                  (int)ABS(pid));
}

static void describe_waitid(const struct inquiry *inquiry, const uint64_t *arguments) {
    int type = (int)arguments[0];
    if (type != WAIT_BY_PIDFD) {
        find_children(inquiry,
                      type == P_ALL   ? CHILD_ANY
                      : type == P_PID ? CHILD_BY_PID
                                      : CHILD_BY_GROUP,
                      (int)arguments[1]);
        return;
    }
    char path[64];
    snprintf(path, sizeof path, "task/%d/fdinfo/%d", inquiry->thread->tid, (int)arguments[1]);
    g_autoptr(GString) text = g_string_new(NULL);
    file_read_at(inquiry->process->directory, path, text);
    int pid = (int)procfs_status_number(text->str, "Pid");
    inquiry->wait->kind = WAIT_CHILD;
    inquiry->wait->children =
        g_array_append_vals(g_array_new(false, false, sizeof pid), &pid, pid > 0);
}

static struct lock find_lock(const struct inquiry *inquiry) {
    struct lock lock;
    if (!parked_thread_find_mutex(inquiry->process, inquiry->thread, &lock))
        return lock_of_call(inquiry->memory, inquiry->format, &inquiry->wait->call);
    inquiry->wait->was_woken = true;
    return lock;
}

/* A holder that is gone may have let go of the lock first, since we read it. */
static bool is_abandoned(const struct inquiry *inquiry, const struct lock *lock) {
    struct reader *now = address_map_memory(inquiry->process->target.map);
    return !lock->is_shared && lock->kind != WAIT_THREAD &&
           lock_of_call(now, inquiry->format, &inquiry->wait->call).holder == lock->holder;
}

static void describe_futex(const struct inquiry *inquiry, const uint64_t *arguments) {
    struct pid_namespace *ids = &inquiry->process->ids;
    struct thread_wait *wait = inquiry->wait;
    struct lock lock = find_lock(inquiry);
    wait->kind = lock.kind;
    wait->address = lock.address;
    wait->has_timeout = arguments[3] != 0;
    if (!lock.holder)
        return;
    wait->holder = pid_namespace_find_thread(ids, lock.holder);
    if (wait->holder) {
        struct held_lock held = {inquiry->thread->tid, wait, lock};
        g_array_append_val(inquiry->locks, held);
    } else {
        wait->is_abandoned = is_abandoned(inquiry, &lock);
        if (lock.is_shared && !pid_namespace_is_nested(ids))
            wait->holder = lock.holder; /* A thread of another process. */
    }
}

static const struct subject_rule {
    describer *describe;
    int first_argument;
    const char *calls;
} rules[] = {
    {describe_futex, 0, "futex futex_time64"},
    {describe_file, 0,
     "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 vmsplice ioctl "
     "flock fcntl fcntl64 fsync fdatasync syncfs fallocate ftruncate getdents64 accept accept4 "
     "connect recv recvfrom recvmsg recvmmsg recvmmsg_time64 send sendto sendmsg sendmmsg "
     "epoll_wait epoll_pwait epoll_pwait2 io_uring_enter mq_timedreceive mq_timedreceive_time64 "
     "mq_timedsend mq_timedsend_time64"},
    {describe_two_files, 0, "sendfile sendfile64 tee"},
    {describe_splice, 0, "splice copy_file_range"},
    {describe_path, 0, "open creat"},
    {describe_path, 1, "openat openat2"},
    {describe_poll, 0, "poll ppoll ppoll_time64"},
    {describe_select, 0, "select _newselect pselect6 pselect6_time64"},
    {describe_waitpid, 0, "wait4 waitpid"},
    {describe_waitid, 0, "waitid"},
};

static void *index_rules(void *unused) {
    (void)unused;
    GHashTable *by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (const struct subject_rule *rule = rules; rule < rules + G_N_ELEMENTS(rules); rule++) {
        g_autofree char **names = g_strsplit(rule->calls, " ", -1);
        for (char **name = names; *name; name++)
            g_hash_table_insert(by_name, *name, (void *)rule);
    }
    return by_name;
}

static int compare_tid(const void *tid, const void *known) {
    return *(const int *)tid - (*(struct known_thread *const *)known)->probe.tid;
}

/* A stop, or under a tracer an ignored signal, turns some timed waits into `restart_syscall`. */
static const char *original_call_name(const struct process *process, const struct thread *thread,
                                      const char *name) {
    if (strcmp(name, "restart_syscall") != 0)
        return name;
    struct known_thread **known = bsearch(&thread->tid, process->threads->pdata,
                                          process->threads->len, sizeof(void *), compare_tid);
    const char *original = known && (*known)->probe.sleep_id == thread->wait->sleep_id
                               ? probe_restarted_call(&(*known)->probe)
                               : NULL;
    return original ? original : name;
}

void waits_describe(struct process *process, GArray *threads) {
    static GOnce once = G_ONCE_INIT;
    GHashTable *rules_by_name = g_once(&once, index_rules, NULL);
    uint8_t buffer[WINDOW_SIZE];
    struct stack_window window;
    stack_window_init(&window, 0, buffer, sizeof buffer);
    window.live_tid = process->map.tid;
    const struct arch *arch = process->target.arch;
    g_autoptr(GArray) locks = g_array_new(false, false, sizeof(struct held_lock));
    for (size_t i = 0; i < threads->len; i++) {
        struct thread *thread = &g_array_index(threads, struct thread, i);
        struct thread_wait *wait = thread->wait;
        if (!wait)
            continue;
        struct system_call call = wait->call;
        wait->call_name =
            original_call_name(process, thread, call_name(arch, &window.reader, &call));
        const struct subject_rule *rule = g_hash_table_lookup(rules_by_name, wait->call_name);
        struct inquiry inquiry = {process, &window.reader, arch->format, thread, wait, locks};
        if (rule)
            rule->describe(&inquiry, call.arguments + rule->first_argument);
    }
    deadlocks_find(process, threads, locks);
    open_files_finish_request(&process->open_files);
    pid_namespace_finish_request(&process->ids);
}
