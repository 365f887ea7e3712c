#include "targets/process/capture/transfer_guard.h"

#include <fcntl.h>
#include <limits.h>

enum {
    MEMORY_US = 1000000,
    MIN_SLEEPS = 16,
    MAX_DESCRIPTORS = 128,
    /* These are of the thread's time on a processor. The clock would not do, as the thread may be
     * waiting for one in the middle of its write. */
    SHORT_STRETCH_US = 250,  /* A write that has woken fills the buffer again sooner than this. */
    LONG_STRETCH_US = 20000, /* A thread that computes between writes is likely caught in one. */
    ENDLESS_STRETCH_US = 50000, /* No buffer takes so long to fill. */
    BRISK_WAIT_US = 4000, /* For a thread whose small calls block too briefly for it to be read. */
    SLOW_WAIT_US = 15000, /* Its user time is shown in steps of 10 ms. */
};

struct patience {
    int64_t stretch_us;
    int64_t wait_us;
    enum guard_advice at_last;
};

static const struct patience with_any_thread = {SHORT_STRETCH_US, 1000000, GUARD_STOP};
static const struct patience with_suspect = {LONG_STRETCH_US, 250000, GUARD_STOP};
static const struct patience with_streamer = {LONG_STRETCH_US, GUARD_LONGEST_WAIT_US, GUARD_LEAVE};

void transfer_guard_note(struct transfer_guard *guard, const struct probe *probe) {
    guard->is_unfinished = probe->stop_effect == STOP_CUTS_TRANSFER;
    guard->has_other_waits |= !guard->is_unfinished;
    if (!guard->is_unfinished)
        return;
    guard->seen_until = g_get_monotonic_time() + MEMORY_US;
    guard->judged_until = guard->seen_until;
    guard->is_suspect = true;
    guard->has_ever_transferred = true;
}

/* The kernel counts a stop as a sleep. */
void transfer_guard_note_stop(struct transfer_guard *guard) {
    guard->stretch.sleeps++;
}

bool transfer_guard_has_seen(const struct transfer_guard *guard) {
    return g_get_monotonic_time() < guard->seen_until;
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

static uint64_t calls_between(const struct thread_activity *before,
                              const struct thread_activity *now) {
    return now->reads - before->reads + now->writes - before->writes;
}

/* By what the thread has done since it was last judged. */
static void judge(struct transfer_guard *guard, const struct probe *probe,
                  const struct thread_activity *now) {
    const struct thread_activity *before = &guard->judged;
    uint64_t user_ticks = now->user_ticks - before->user_ticks;
    uint64_t kernel_ticks = now->kernel_ticks - before->kernel_ticks;
    uint64_t sleeps = now->sleeps - before->sleeps;
    bool blocks_often = sleeps >= MAX(MIN_SLEEPS, user_ticks + kernel_ticks);
    bool has_unknown_calls = kernel_ticks >= user_ticks && sleeps > 2 * calls_between(before, now);
    guard->has_large_writes =
        now->written_bytes - before->written_bytes > (now->writes - before->writes) * PIPE_BUF;
    guard->has_ever_transferred |= guard->has_large_writes;
    guard->may_send = blocks_often && !guard->has_large_writes && has_blocking_socket(probe);
    guard->is_suspect = guard->is_unfinished || guard->may_send ||
                        (blocks_often && (guard->has_large_writes || has_unknown_calls));
    guard->judged = *now;
    guard->judged_until = g_get_monotonic_time() + MEMORY_US;
}

/* How long the thread has surely run without blocking. `time` is from before the activity. */
static int64_t extend(struct stretch *stretch, const struct thread_activity *now, int64_t time) {
    if (now->sleeps != stretch->sleeps || now->run_us < stretch->first_run_us)
        *stretch = (struct stretch){now->sleeps, now->run_us};
    if (!now->is_on_processor || now->turns != stretch->turn)
        stretch->turn_seen_at = 0;
    int64_t in_turn_us = stretch->turn_seen_at ? time - stretch->turn_seen_at : 0;
    if (now->is_on_processor && !stretch->turn_seen_at)
        stretch->turn_seen_at = g_get_monotonic_time();
    stretch->turn = now->turns;
    return MAX(now->run_us - stretch->first_run_us, in_turn_us);
}

/* A write can take milliseconds to fill a large buffer. When a call ends in a thread that makes
 * transfers, the next may well be one; that risk is taken only if it does little else. */
static bool has_left_kernel(const struct transfer_guard *guard, const struct thread_activity *first,
                            const struct thread_activity *now, int64_t stretch_us) {
    bool has_ended_call = calls_between(first, now) > 0;
    if (now->user_ticks != first->user_ticks ||
        MIN(stretch_us, now->run_us - first->run_us) >= ENDLESS_STRETCH_US)
        return true;
    if (guard->has_ever_transferred)
        return has_ended_call && stretch_us >= LONG_STRETCH_US;
    return has_ended_call || stretch_us >= LONG_STRETCH_US ||
           now->kernel_ticks == guard->cleared_kernel_ticks;
}

static const struct patience *patience_for(const struct transfer_guard *guard) {
    if (!guard->is_suspect)
        return &with_any_thread;
    bool streams = guard->is_unfinished || guard->has_large_writes ||
                   (guard->may_send && !guard->has_other_waits);
    return streams ? &with_streamer : &with_suspect;
}

enum guard_advice transfer_guard_advise(struct transfer_guard *guard, const struct probe *probe,
                                        struct guard_wait *wait) {
    int64_t time = g_get_monotonic_time();
    struct thread_activity now = thread_activity_read(probe);
    if (time >= guard->judged_until)
        judge(guard, probe, &now);
    if (!wait->start)
        *wait = (struct guard_wait){time, now};
    bool has_ended_call = calls_between(&wait->first, &now) > 0;
    guard->is_suspect |= now.sleeps - wait->first.sleeps >= MIN_SLEEPS && !has_ended_call;
    const struct patience *patience = patience_for(guard);
    int64_t stretch_us = extend(&guard->stretch, &now, time);
    int64_t run_us = now.run_us - wait->first.run_us;
    bool is_out = has_left_kernel(guard, &wait->first, &now, stretch_us);
    guard->is_slow_to_clear |= !is_out && run_us >= SLOW_WAIT_US;
    wait->rests_on_stretch = is_out && stretch_us >= patience->stretch_us;
    if (wait->rests_on_stretch) {
        guard->is_suspect = false;
        guard->is_unfinished = false;
        guard->cleared_kernel_ticks = now.kernel_ticks;
        return GUARD_STOP;
    }
    if (has_ended_call && run_us >= BRISK_WAIT_US && !guard->is_suspect &&
        !guard->has_ever_transferred)
        return GUARD_STOP;
    return time - wait->start < patience->wait_us ? GUARD_LOOK_AGAIN : patience->at_last;
}

bool transfer_guard_prefers_no_stop(const struct transfer_guard *guard) {
    return guard->is_suspect || guard->has_ever_transferred || guard->is_slow_to_clear;
}

bool transfer_guard_confirm(const struct transfer_guard *guard, const struct probe *probe,
                            const struct guard_wait *wait) {
    return !wait->rests_on_stretch || thread_activity_read_sleeps(probe) == guard->stretch.sleeps;
}
