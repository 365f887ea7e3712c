#include "targets/process/tree.h"

#include "support/scoped.h"
#include "targets/process/procfs.h"

#include <sys/syscall.h>

/* Returns its /proc directory, or -1. */
static int open_process(int pid, struct task_stat *stat) {
    int process = procfs_open(pid);
    if (process >= 0 && procfs_read_stat(process, pid, stat))
        return process;
    scoped_close(&process);
    return -1;
}

/* A leader may exit before its other threads. */
static bool read_member(int pid, struct tree_member *member) {
    struct task_stat stat;
    SCOPED_DESCRIPTOR process = open_process(pid, &stat);
    if (process < 0 || (stat.state == THREAD_EXITED && procfs_has_exited(process)))
        return false;
    *member = (struct tree_member){pid, stat.parent, .start_ticks = stat.start_ticks};
    g_strlcpy(member->name, stat.name, sizeof member->name);
    return true;
}

static int compare_age(const void *a, const void *b) {
    const struct tree_member *first = a;
    const struct tree_member *second = b;
    if (first->start_ticks != second->start_ticks)
        return first->start_ticks < second->start_ticks ? -1 : 1;
    return first->pid - second->pid;
}

/* From each pid to an array of its children. Not every kernel has the `children` files. */
static GHashTable *read_families(void) {
    GHashTable *families = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GDir) directory = g_dir_open("/proc", 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        struct tree_member member;
        if (!g_ascii_isdigit(name[0]) || !read_member((int)strtol(name, NULL, 10), &member))
            continue;
        GArray *children = g_hash_table_lookup(families, GINT_TO_POINTER(member.parent));
        if (!children) {
            children = g_array_new(false, false, sizeof member);
            g_hash_table_insert(families, GINT_TO_POINTER(member.parent), children);
        }
        g_array_append_val(children, member);
    }
    return families;
}

bool tree_check_procfs(struct error *error) {
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    return (self && strtol(self, NULL, 10) == getpid()) ||
           FAIL(error, ERROR_SYSTEM,
                "cannot see the processes: /proc is missing, or is that of another pid namespace. "
                "Mount it, as `unshare --mount-proc` does");
}

/* Youngest first, since the last is taken next. */
static void push_children(GArray *pending, GHashTable *families, const struct tree_member *parent) {
    GArray *children = g_hash_table_lookup(families, GINT_TO_POINTER(parent->pid));
    if (!children)
        return;
    g_array_sort(children, compare_age);
    for (size_t i = children->len; i-- > 0;) {
        struct tree_member child = g_array_index(children, struct tree_member, i);
        child.depth = parent->depth + 1;
        /* An older one is the child of an earlier process with that pid. */
        if (child.start_ticks >= parent->start_ticks)
            g_array_append_val(pending, child);
    }
    g_hash_table_remove(families, GINT_TO_POINTER(parent->pid));
}

GArray *tree_list(int root) {
    GArray *members = g_array_new(false, false, sizeof(struct tree_member));
    struct tree_member member;
    if (!tree_check_procfs(&(struct error){0}) ||
        !read_member(procfs_read_status_number(root, "Tgid"), &member))
        return members;
    g_autoptr(GHashTable) families = read_families();
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof member);
    for (g_array_append_val(pending, member); pending->len > 0;) {
        member = g_array_index(pending, struct tree_member, pending->len - 1);
        g_array_set_size(pending, pending->len - 1);
        if (member.pid != getpid())
            g_array_append_val(members, member);
        push_children(pending, families, &member);
    }
    return members;
}

void tree_member_signal(const struct tree_member *member, int signal) {
    struct task_stat stat;
    SCOPED_DESCRIPTOR process = open_process(member->pid, &stat);
    if (process >= 0 && stat.start_ticks == member->start_ticks)
        syscall(SYS_pidfd_send_signal, process, signal, NULL, 0);
}
