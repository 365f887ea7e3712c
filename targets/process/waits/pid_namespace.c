#include "targets/process/waits/pid_namespace.h"

#include "targets/process/procfs.h"

#include <stdio.h>

void pid_namespace_deinit(struct pid_namespace *ids) {
    pid_namespace_finish_request(ids);
    g_clear_pointer(&ids->threads, g_hash_table_unref);
}

void pid_namespace_finish_request(struct pid_namespace *ids) {
    g_clear_pointer(&ids->answers, g_hash_table_unref);
    g_clear_pointer(&ids->children, g_array_unref);
    ids->has_listed = false;
}

/* A status file lists an id in each namespace, from ours inwards. 0 if there is none so deep. */
static int id_at(const char *status, const char *field, int depth) {
    char *next = (char *)procfs_status_field(status, field);
    for (long id; *next == '\t'; depth--) {
        id = strtol(next, &next, 10);
        if (depth == 0)
            return (int)id;
    }
    return 0;
}

static int depth_of(struct pid_namespace *ids) {
    if (ids->knows_depth)
        return ids->depth;
    g_autoptr(GString) status = g_string_new(NULL);
    ids->knows_depth = file_read_at(ids->process, "status", status);
    while (ids->knows_depth && id_at(status->str, "NSpid", ids->depth + 1))
        ids->depth++;
    return ids->depth;
}

bool pid_namespace_is_nested(struct pid_namespace *ids) {
    return depth_of(ids) > 0;
}

/* `folder` is relative to the process's directory. */
static int read_id(struct pid_namespace *ids, const char *folder, int id, const char *field,
                   int depth) {
    char path[48];
    snprintf(path, sizeof path, "%s/%d/status", folder, id);
    g_autoptr(GString) status = g_string_new(NULL);
    return file_read_at(ids->process, path, status) ? id_at(status->str, field, depth) : 0;
}

static int own_tid_of(struct pid_namespace *ids, int tid) {
    return read_id(ids, "task", tid, "NSpid", ids->depth);
}

static int look_up(GHashTable *table, int key) {
    return table ? GPOINTER_TO_INT(g_hash_table_lookup(table, GINT_TO_POINTER(key))) : 0;
}

static int translate(struct pid_namespace *ids, int own_tid) {
    int tid = look_up(ids->threads, own_tid);
    if (ids->has_listed || (tid && own_tid_of(ids, tid) == own_tid))
        return tid;
    g_clear_pointer(&ids->threads, g_hash_table_unref);
    ids->threads = g_hash_table_new(NULL, NULL);
    ids->has_listed = true;
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    procfs_list_threads(ids->process, tids);
    for (size_t i = 0; i < tids->len; i++) {
        tid = g_array_index(tids, int, i);
        g_hash_table_insert(ids->threads, GINT_TO_POINTER(own_tid_of(ids, tid)),
                            GINT_TO_POINTER(tid));
    }
    return look_up(ids->threads, own_tid);
}

int pid_namespace_find_thread(struct pid_namespace *ids, int own_tid) {
    if (!ids->answers)
        ids->answers = g_hash_table_new(NULL, NULL);
    if (g_hash_table_contains(ids->answers, GINT_TO_POINTER(own_tid)))
        return look_up(ids->answers, own_tid);
    int tid = pid_namespace_is_nested(ids) ? translate(ids, own_tid) : own_tid;
    struct task_stat stat;
    if (!procfs_read_stat(ids->process, tid, &stat) || stat.state == THREAD_EXITED)
        tid = 0;
    g_hash_table_insert(ids->answers, GINT_TO_POINTER(own_tid), GINT_TO_POINTER(tid));
    return tid;
}

/* Any thread may wait for the children of any other. */
static const GArray *all_children(struct pid_namespace *ids) {
    if (ids->children)
        return ids->children;
    ids->children = g_array_new(false, false, sizeof(int));
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    procfs_list_threads(ids->process, tids);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < tids->len; i++) {
        char path[48];
        snprintf(path, sizeof path, "task/%d/children", g_array_index(tids, int, i));
        if (!file_read_at(ids->process, path, text))
            continue;
        char *next = text->str;
        for (int pid; (pid = (int)strtol(next, &next, 10)) > 0;)
            g_array_append_val(ids->children, pid);
    }
    return ids->children;
}

GArray *pid_namespace_find_children(struct pid_namespace *ids, enum child_choice choice,
                                    int own_id) {
    GArray *found = g_array_new(false, false, sizeof(int));
    int depth = depth_of(ids);
    if (choice == CHILD_BY_PID && depth == 0)
        return g_array_append_val(found, own_id);
    if (choice == CHILD_BY_GROUP && own_id == 0) {
        g_autoptr(GString) status = g_string_new(NULL);
        depth = 0; /* The group's leader may be outside the namespace. */
        own_id = file_read_at(ids->process, "status", status) ? id_at(status->str, "NSpgid", 0) : 0;
    }
    const GArray *children = all_children(ids);
    const char *field = choice == CHILD_BY_PID ? "NSpid" : "NSpgid";
    for (size_t i = 0; i < children->len; i++) {
        int pid = g_array_index(children, int, i);
        if (choice == CHILD_ANY || read_id(ids, "..", pid, field, depth) == own_id)
            g_array_append_val(found, pid);
    }
    return found;
}
