/* Takes threads by stopping them. */
#include "targets/process/capture/shot.h"

#include "targets/process/access.h"

enum {
    STOPPED_COPY_SIZE = 32 << 10, /* Generous, since a second try costs a second stop. */
    MAX_STOP_TRIES = 16,
    MAX_REFUSALS = 10,
};

struct stop_job {
    GPtrArray *tracees;
    void (*while_held)(void *);
    void *context;
};

static void check_copy(const struct shot *shot) {
    const struct arch *arch = shot->shoot->arch;
    struct address_map *map = shot->shoot->process->target.map;
    if (!address_map_begin_checks(map))
        return;
    for (int slot = 0; slot < arch->register_count; slot++)
        address_map_check_pointer(map, shot->registers.values[slot]);
    size_t word_size = arch->format.word_size;
    struct cursor words = cursor_at((struct bytes){shot->window.data, shot->window.size},
                                    -shot->window.start % word_size, arch->format);
    while (cursor_left(&words) >= word_size)
        address_map_check_pointer(map, cursor_unsigned(&words, word_size));
}

/* A thread that keeps slipping away is stopped all the same, before its tries run out. */
static bool may_stop(struct tracee *tracee) {
    const struct shot *shot = tracee->context;
    return shot->stop_tries > MAX_STOP_TRIES / 2 ||
           transfer_guard_confirm(&shot->known->guard, &shot->known->probe, &shot->guard_wait);
}

static void take_stopped(struct tracee *tracee) {
    struct shot *shot = tracee->context;
    transfer_guard_note_stop(&shot->known->guard);
    if (!shot_take_registers(shot, tracee))
        return;
    if (shot->is_live) {
        shot_walk_live(shot);
        return;
    }
    shot_prepare_copy(shot, MAX(STOPPED_COPY_SIZE, 2 * shot->known->stack_size));
    stack_windows_fill(tracee->tid, &(struct stack_window *){&shot->window}, 1);
    check_copy(shot);
}

static void take_and_release(struct tracee *tracee) {
    take_stopped(tracee);
    tracer_release(tracee);
}

static void *run_stop_job(void *argument) {
    struct stop_job *job = argument;
    struct tracee **tracees = (struct tracee **)job->tracees->pdata;
    tracer_stop(tracees, job->tracees->len, job->while_held ? NULL : take_and_release);
    if (!job->while_held)
        return NULL;
    for (size_t i = 0; i < job->tracees->len; i++) {
        if (tracees[i]->state == TRACEE_STOPPED)
            take_stopped(tracees[i]);
    }
    job->while_held(job->context);
    for (size_t i = 0; i < job->tracees->len; i++)
        tracer_release(tracees[i]);
    return NULL;
}

/* The thread may be exiting, or another tool may have it for a moment, or it may have blocked by
 * now. So each of these is first tried again, from the start. */
static void settle_failure(const struct tracee *tracee) {
    struct shot *shot = tracee->context;
    const struct process *process = shot->shoot->process;
    shot->needs_stop = false;
    shot->looks = 0;
    if (tracee->state == TRACEE_REFUSED && ++shot->refusals >= MAX_REFUSALS) {
        struct error error;
        access_explain_refusal(process->directory, process->target.pid, tracee->tid, true, &error);
        shot_give_up(shot, error.message);
    } else if (tracee->state == TRACEE_SEIZED &&
               (shot->refusals += MAX_REFUSALS / 2) >= MAX_REFUSALS) {
        shot_give_up(shot, "the thread is busy in the kernel, and did not stop in time");
    }
}

void shots_stop(struct shot *shots, size_t count, void (*while_held)(void *), void *context) {
    g_autoptr(GPtrArray) tracees = g_ptr_array_new_with_free_func(g_free);
    for (struct shot *shot = shots; shot < shots + count; shot++) {
        if (shot->state != SHOT_WANTED || !shot->needs_stop)
            continue;
        if (++shot->stop_tries > MAX_STOP_TRIES) {
            shot_give_up(shot, "the thread could be neither read nor stopped");
            continue;
        }
        struct tracee tracee = {shot->thread->tid, .restarts_timeouts = shot->has_run,
                                .may_stop = may_stop, .context = shot};
        g_ptr_array_add(tracees, g_memdup2(&tracee, sizeof tracee));
    }
    struct stop_job job = {tracees, while_held, context};
    if (tracees->len == 0) {
        run_stop_job(&job);
        return;
    }
    control_run(shots->shoot->process->control, run_stop_job, &job);
    tracer_settle(shots->shoot->process->directory, (struct tracee **)tracees->pdata, tracees->len);
    for (size_t i = 0; i < tracees->len; i++) {
        const struct tracee *tracee = tracees->pdata[i];
        if (tracee->state != TRACEE_RELEASED)
            settle_failure(tracee);
    }
}
