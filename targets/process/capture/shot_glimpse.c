/* Takes blocked threads without waking them, and decides what to do about the others. */
#include "targets/process/capture/shot.h"

enum {
    FIRST_COPY_SIZE = 8 << 10,
    MAX_LOOKS = 4,
};

static void heed_guard(struct shot *shot) {
    struct known_thread *known = shot->known;
    enum guard_advice advice =
        transfer_guard_advise(&known->guard, &known->probe, &shot->guard_wait);
    if (transfer_guard_prefers_no_stop(&known->guard) && shot_try_snapshot(shot))
        return;
    if (advice == GUARD_LEAVE)
        shot_give_up(shot,
                     "a stop would cut the thread's write short; \"consistent\" stops it anyway");
    else
        shot->needs_stop = advice == GUARD_STOP;
}

/* For a thread that does not stay blocked. A sampler that waited for it to block would see it
 * blocked more often than it is. */
static void plan_stop(struct shot *shot, bool may_wait) {
    const struct capture_request *request = shot->shoot->request;
    if (request->stops == STOPS_AS_NEEDED && may_wait && !request->is_consistent)
        heed_guard(shot);
    else if (request->stops == STOPS_AS_NEEDED ||
             (request->stops == STOPS_AT_ONCE && !transfer_guard_has_seen(&shot->known->guard)))
        shot->needs_stop = true;
    else
        shot_give_up(shot, "the thread is running");
}

/* True if the thread is blocked. */
static bool look(struct shot *shot) {
    struct probe *probe = &shot->known->probe;
    enum sighting sighting = probe_look(probe, shot->shoot->arch);
    g_strlcpy(shot->thread->name, probe->stat.name, sizeof shot->thread->name);
    shot->thread->state = probe->stat.state;
    shot->has_run |= sighting == SEEN_RUNNING;
    if (sighting == SEEN_GONE)
        shot->state = SHOT_GONE;
    else if (sighting == SEEN_EXITED)
        shot_give_up(shot, "the thread has exited");
    else if (sighting != SEEN_BLOCKED)
        plan_stop(shot, sighting == SEEN_RUNNING);
    else
        transfer_guard_note(&shot->known->guard, probe);
    return sighting == SEEN_BLOCKED;
}

static bool find_registers(struct shot *shot) {
    const struct tracee *paused =
        control_paused_thread(shot->shoot->process->control, shot->thread->tid);
    if (paused) /* Nothing will confirm an earlier look. */
        shot->known->probe.registers.known = 0;
    bool is_blocked = look(shot);
    if (paused && shot->state == SHOT_WANTED) {
        shot->needs_stop = false;
        shot->thread->state = THREAD_TRACED;
        return shot_take_registers(shot, paused);
    }
    if (is_blocked) {
        shot->guard_wait.rests_on_stretch = false;
        shot->registers = shot->known->probe.registers;
        shot->source = FROM_PROBE;
        shot->state = SHOT_COPIED;
    }
    return is_blocked;
}

static void confirm(struct shot *shot) {
    if (shot->source == FROM_STOP || probe_confirm(&shot->known->probe))
        return;
    shot->state = SHOT_WANTED;
    /* The first look may have been at what an earlier request saw, long ago. */
    shot->has_run |= ++shot->looks > 1;
    if (shot->looks >= MAX_LOOKS)
        plan_stop(shot, true);
}

void shots_glimpse(struct shot *shots, size_t count) {
    g_autoptr(GPtrArray) taken = g_ptr_array_sized_new(count);
    g_autoptr(GPtrArray) windows = g_ptr_array_sized_new(count);
    int tid = 0;
    for (struct shot *shot = shots; shot < shots + count; shot++) {
        if (shot->state != SHOT_WANTED || shot->needs_stop || !find_registers(shot))
            continue;
        if (shot->is_live) {
            shot_walk_live(shot);
        } else {
            shot_prepare_copy(shot,
                              shot->known->stack_size ? shot->known->stack_size : FIRST_COPY_SIZE);
            g_ptr_array_add(windows, &shot->window);
            tid = tid ? tid : shot->thread->tid;
        }
        /* To be consistent, every thread must be seen still at a moment that they all share. */
        if (shot->is_live && !shot->shoot->request->is_consistent)
            confirm(shot);
        else
            g_ptr_array_add(taken, shot);
    }
    stack_windows_fill(tid, (struct stack_window **)windows->pdata, windows->len);
    for (size_t i = 0; i < taken->len; i++)
        confirm(taken->pdata[i]);
}
