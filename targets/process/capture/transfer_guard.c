#include "targets/process/capture/transfer_guard.h"

#include <fcntl.h>
#include <limits.h>

enum {
    MEMORY_US = 1000000,
    /* A thread that runs for this long without blocking has gone on to other work. The clock would
     * not do, as it may be waiting for a processor in the middle of its write. */
    PATIENCE_TICKS = 2,
    SUSPECT_WAIT_US = 250000,
    STREAMER_WAIT_US = 2000000,
    MIN_SLEEPS = 16,
    MAX_DESCRIPTORS = 128,
};

static uint64_t ticks_of(const struct probe *probe) {
    return probe->stat.user_ticks + probe->stat.kernel_ticks;
}

void transfer_guard_note(struct transfer_guard *guard, const struct probe *probe) {
    guard->is_unfinished = probe->stop_effect == STOP_CUTS_TRANSFER;
    if (!guard->is_unfinished)
        return;
    guard->seen_until = g_get_monotonic_time() + MEMORY_US;
    guard->judged_until = guard->seen_until;
    guard->is_suspect = true;
    guard->ticks = ticks_of(probe);
}

bool transfer_guard_has_seen(const struct transfer_guard *guard) {
    return g_get_monotonic_time() < guard->seen_until;
}

static uint64_t field(const GString *text, const char *name) {
    return strtoull(procfs_status_field(text->str, name), NULL, 10);
}

static struct thread_activity read_activity(const struct probe *probe) {
    g_autoptr(GString) status = probe_read(probe, "status");
    g_autoptr(GString) io = probe_read(probe, "io");
    return (struct thread_activity){probe->stat.user_ticks, probe->stat.kernel_ticks,
                                    field(status, "voluntary_ctxt_switches"), field(io, "syscw"),
                                    field(io, "wchar")};
}

static bool has_blocking_socket(const struct probe *probe) {
    for (int descriptor = 0; descriptor < MAX_DESCRIPTORS; descriptor++) {
        if (!probe_has_socket(probe, descriptor))
            continue;
        g_autofree char *name = g_strdup_printf("fdinfo/%d", descriptor);
        g_autoptr(GString) text = probe_read(probe, name);
        if (!(strtoul(procfs_status_field(text->str, "flags"), NULL, 8) & O_NONBLOCK))
            return true;
    }
    return false;
}

/* The kernel counts the bytes of a `write` once it has returned, and never those of a `send`. */
static bool has_large_writes(struct thread_activity before, struct thread_activity now) {
    return now.written_bytes - before.written_bytes > (now.writes - before.writes) * PIPE_BUF;
}

/* Any thread that often blocks could be waited for, but then none would be seen at work. */
static bool suggests_transfers(const struct probe *probe, struct thread_activity before,
                               struct thread_activity now) {
    uint64_t user_ticks = now.user_ticks - before.user_ticks;
    uint64_t kernel_ticks = now.kernel_ticks - before.kernel_ticks;
    uint64_t sleeps = now.sleeps - before.sleeps;
    return sleeps >= MAX(MIN_SLEEPS, user_ticks + kernel_ticks) &&
           (has_large_writes(before, now) || kernel_ticks >= user_ticks ||
            has_blocking_socket(probe));
}

static bool keeps_blocking(struct transfer_guard *guard, const struct probe *probe) {
    if (ticks_of(probe) < guard->ticks + PATIENCE_TICKS)
        return true;
    uint64_t earlier_sleeps = guard->judged.sleeps;
    guard->judged = read_activity(probe);
    guard->ticks = ticks_of(probe);
    return guard->judged.sleeps != earlier_sleeps;
}

enum guard_advice transfer_guard_advise(struct transfer_guard *guard, const struct probe *probe,
                                        int64_t *start) {
    int64_t now = g_get_monotonic_time();
    if (now >= guard->judged_until) {
        struct thread_activity activity = read_activity(probe);
        guard->is_suspect =
            guard->is_unfinished || suggests_transfers(probe, guard->judged, activity);
        guard->has_large_writes = has_large_writes(guard->judged, activity);
        guard->judged = activity;
        guard->judged_until = now + MEMORY_US;
    }
    if (!guard->is_suspect)
        return GUARD_STOP;
    if (!*start) {
        *start = now;
        guard->ticks = ticks_of(probe);
    }
    bool is_streamer = guard->is_unfinished || guard->has_large_writes;
    guard->is_suspect =
        (is_streamer || now - *start < SUSPECT_WAIT_US) && keeps_blocking(guard, probe);
    guard->is_unfinished &= guard->is_suspect;
    if (!guard->is_suspect)
        return GUARD_STOP;
    return now - *start < STREAMER_WAIT_US ? GUARD_LOOK_AGAIN : GUARD_LEAVE;
}
