#include "targets/process/trace/parking.h"

#include "targets/process/trace/restart.h"

#include <errno.h>
#include <sys/ptrace.h>

#define KEY(tid) GINT_TO_POINTER(tid)

void parking_init(struct parking *parking) {
    *parking = (struct parking){g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)};
}

void parking_deinit(struct parking *parking) {
    g_hash_table_unref(parking->parked);
    g_hash_table_unref(parking->wanted);
    g_hash_table_unref(parking->listening);
    g_slist_free_full(parking->holds, g_free);
}

bool thread_is_of_process(int tid, int pid) {
    return tid == pid || tgkill(pid, tid, 0) == 0 || errno == EPERM;
}

struct hold *parking_find_hold(const struct parking *parking, int tid) {
    for (GSList *item = parking->holds; item; item = item->next) {
        if (thread_is_of_process(tid, ((struct hold *)item->data)->pid))
            return item->data;
    }
    return NULL;
}

struct hold *parking_hold(struct parking *parking, int pid) {
    struct hold *hold = parking_find_hold(parking, pid);
    if (!hold) {
        hold = g_memdup2(&(struct hold){pid}, sizeof *hold);
        parking->holds = g_slist_prepend(parking->holds, hold);
    }
    return hold;
}

bool parking_wants(const struct parking *parking, int tid) {
    return g_hash_table_contains(parking->wanted, KEY(tid)) || parking_find_hold(parking, tid);
}

const struct tracee *parking_find(const struct parking *parking, int tid) {
    return g_hash_table_lookup(parking->parked, KEY(tid));
}

static void let_go_on(struct parking *parking, const struct tracee *tracee) {
    int tid = tracee->tid;
    restart_review(tracee, 0);
    if (tracee->is_group_stopped)
        g_hash_table_add(parking->listening, KEY(tid));
    else
        g_hash_table_remove(parking->listening, KEY(tid));
    ptrace(tracee->is_group_stopped ? PTRACE_LISTEN : PTRACE_CONT, tid, NULL, NULL);
    g_hash_table_remove(parking->parked, KEY(tid));
}

void parking_admit(struct parking *parking, int tid, bool is_group_stopped) {
    const struct tracee *wanted = g_hash_table_lookup(parking->wanted, KEY(tid));
    bool is_held = parking_find_hold(parking, tid);
    struct tracee tracee = {tid,
                            .restarts_timeouts = is_held || (wanted && wanted->restarts_timeouts),
                            .is_group_stopped = is_group_stopped};
    tracer_read_registers(&tracee);
    if (tracee.state == TRACEE_STOPPED && (wanted || is_held))
        g_hash_table_insert(parking->parked, KEY(tid), g_memdup2(&tracee, sizeof tracee));
    else
        let_go_on(parking, &tracee);
}

void parking_release(struct parking *parking, int tid) {
    g_hash_table_remove(parking->wanted, KEY(tid));
    const struct tracee *tracee = parking_find(parking, tid);
    if (tracee && !parking_wants(parking, tid))
        let_go_on(parking, tracee);
}

/* True if the process is sure to die: another thread may have set a handler before it stopped. */
static bool deliver(struct parking *parking, const struct crash *crash) {
    bool is_fatal = signal_is_crash(crash->tid, crash->signal, &(struct crash){0});
    g_hash_table_remove(parking->parked, KEY(crash->tid));
    /* The kernel shields a traced init from the signal, so it would repeat its fault for ever. */
    ptrace(crash->is_init ? PTRACE_DETACH : PTRACE_CONT, crash->tid, NULL, (long)crash->signal);
    return is_fatal && !crash->is_init;
}

static void drop_hold(struct parking *parking, struct hold *hold) {
    parking->holds = g_slist_remove(parking->holds, hold);
    g_free(hold);
}

void parking_review(struct parking *parking, struct hold *hold) {
    if (hold->is_paused || (hold->crash.tid && !hold->is_delivered))
        return;
    struct hold ended = *hold;
    drop_hold(parking, hold);
    /* If the others ran again, one might end the process first, and with another status. */
    bool dies = ended.crash.tid && deliver(parking, &ended.crash);
    g_autoptr(GList) tids = g_hash_table_get_keys(parking->parked);
    for (GList *item = tids; item; item = item->next) {
        int tid = GPOINTER_TO_INT(item->data);
        if (!thread_is_of_process(tid, ended.pid))
            continue;
        if (ended.lets_go)
            ptrace(PTRACE_DETACH, tid, NULL, NULL);
        if (dies || ended.lets_go)
            g_hash_table_remove(parking->parked, KEY(tid));
        parking_release(parking, tid);
    }
}

void parking_forget(struct parking *parking, int tid) {
    struct tracee *wanted = g_hash_table_lookup(parking->wanted, KEY(tid));
    if (wanted)
        wanted->state = TRACEE_GONE;
    g_hash_table_remove(parking->wanted, KEY(tid));
    g_hash_table_remove(parking->parked, KEY(tid));
    g_hash_table_remove(parking->listening, KEY(tid));
    for (GSList *item = parking->holds; item; item = item->next) {
        struct hold *hold = item->data;
        if (hold->crash.tid == tid) {
            *hold = (struct hold){hold->pid, hold->is_paused};
            if (!hold->is_paused)
                drop_hold(parking, hold);
            return;
        }
    }
}
