#include "targets/process/capture/shot.h"

#include "targets/process/access.h"
#include "targets/process/trace/restart.h"

#include <errno.h>

enum {
    FIRST_COPY_SIZE = 8 << 10,
    STOPPED_COPY_SIZE = 32 << 10, /* Generous, since a second try costs a second stop. */
    MAX_COPY_SIZE = 256 << 10,
    LIVE_WINDOW_SIZE = 32 << 10,
    SMALLEST_PAGE = 4096,
    MAX_LOOKS = 4,
    MAX_REFUSALS = 10,
    FIRST_RESTART_ERROR = 512, /* The kernel's own, for a call that it will go on with. */
    LAST_RESTART_ERROR = 516,
};

void shot_give_up(struct shot *shot, const char *message) {
    shot->state = SHOT_DONE;
    if (shot->is_walked)
        return;
    stack_deinit(&shot->thread->stack);
    shot->thread->stack.end = END_UNAVAILABLE;
    shot->thread->message = g_strdup(message);
}

static uint64_t copy_start(const struct shot *shot) {
    const struct arch *arch = shot->shoot->arch;
    return arch_stack_floor(arch, shot->registers.values[arch->sp_slot]);
}

static void prepare_copy(struct shot *shot, size_t size) {
    stack_window_init(&shot->window, copy_start(shot), arena_allocate(&shot->shoot->copies, size),
                      size);
}

static void walk(struct shot *shot) {
    struct shoot *shoot = shot->shoot;
    struct walk_subject subject = {shoot->arch, shoot->process->target.map, &shot->window.reader};
    walk_stack(&subject, &shoot->request->walk, &shot->registers, &shot->thread->stack);
    shot->is_walked = false;
}

static void walk_live(struct shot *shot) {
    struct shoot *shoot = shot->shoot;
    if (!shoot->live_buffer)
        shoot->live_buffer = g_malloc(LIVE_WINDOW_SIZE);
    /* A library that is on a still thread's stack is loaded now, whatever it is a moment later. */
    struct address_map *map = shoot->process->target.map;
    if (address_map_is_changing(map) || shot->doubts_map)
        address_map_expire(map);
    stack_window_init(&shot->window, 0, shoot->live_buffer, LIVE_WINDOW_SIZE);
    shot->window.live_tid = shot->thread->tid;
    walk(shot);
    if (!address_map_begin_checks(map))
        return;
    for (size_t i = 0; i < shot->thread->stack.count; i++)
        address_map_check_pointer(map, frame_address(&shot->thread->stack.frames[i]));
}

static void remember_size(struct shot *shot) {
    const struct stack_window *window = &shot->window;
    uint64_t start = copy_start(shot);
    uint64_t size = MAX(window->highest, start + 1) - start;
    shot->known->is_scattered = window->lowest < start || size > MAX_COPY_SIZE;
    if (!shot->known->is_scattered) /* The rest of a page costs little more, once it is pinned. */
        shot->known->stack_size = MIN(size + 512, size + -(start + size) % SMALLEST_PAGE);
}

/* More registers are not worth breaking a timed wait or a transfer for, if the stack is whole
 * without them. A frame whose size is set at run time has then been got past by a scan. */
static bool is_worth_stop(const struct shot *shot) {
    const struct stack *stack = &shot->thread->stack;
    if (shot->is_from_stop || shot->shoot->request->stops == STOPS_NEVER ||
        !(stack->lacked_register || shot->shoot->request->walk.keeps_registers))
        return false;
    bool is_whole = stack->end == END_OUTERMOST || stack->end == END_LIMIT;
    /* Nor is the one frame that only the link register leads to. */
    for (size_t i = arch_has_link_register(shot->shoot->arch) ? 2 : 0; i < stack->count; i++)
        is_whole &= !stack->frames[i].follows_gap;
    return (stack->lacked_register && !is_whole) || !probe_would_notice_stop(&shot->known->probe);
}

static bool has_lost_its_way(const struct stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        if (!stack->frames[i].mapping || stack->frames[i].method == METHOD_SCAN)
            return true;
    }
    return stack->end != END_OUTERMOST && stack->end != END_LIMIT;
}

/* False if the thread may have left a library, which then went, before the walk looked for it. Of
 * a stopped thread's libraries, those that the map knew were checked while it was held. */
static bool walk_copy(struct shot *shot) {
    struct address_map *map = shot->shoot->process->target.map;
    struct address_map_counts before = address_map_counts(map);
    walk(shot);
    struct address_map_counts after = address_map_counts(map);
    bool is_in_doubt = (after.misses > before.misses && has_lost_its_way(&shot->thread->stack)) ||
                       (after.unloadable_checks > before.unloadable_checks && !shot->is_from_stop);
    if (!is_in_doubt || control_is_paused(shot->shoot->process->control) ||
        (!shot->is_from_stop && probe_confirm(&shot->known->probe)))
        return true;
    address_map_expire(map);
    shot->doubts_map = true;
    return false;
}

void shots_walk(struct shot *shots, size_t count) {
    for (struct shot *shot = shots; shot < shots + count; shot++) {
        if (shot->state != SHOT_COPIED)
            continue;
        if ((!shot->is_live && !walk_copy(shot)) || shot->window.reader.has_missed) {
            /* Bytes from two instants are never joined, so the thread is taken again. */
            shot->state = SHOT_WANTED;
            shot->is_live = true;
            continue;
        }
        shot->is_walked = true;
        remember_size(shot);
        shot->needs_stop = is_worth_stop(shot) && shot->thread->state != THREAD_UNINTERRUPTIBLE &&
                           shot->thread->state != THREAD_TRACED;
        shot->state = shot->needs_stop ? SHOT_WANTED : SHOT_DONE;
    }
}

static bool take_registers(struct shot *shot, const struct tracee *tracee) {
    if (tracee->arch != shot->shoot->arch) {
        shot_give_up(shot, "the thread's registers are not of the program's architecture");
        return false;
    }
    shot->registers = tracee->registers;
    shot->is_from_stop = true;
    shot->state = SHOT_COPIED;
    return true;
}

/* For a thread that does not stay blocked. A sampler that waited for it to block would see it
 * blocked more often than it is. */
static void plan_stop(struct shot *shot, bool may_wait) {
    const struct capture_request *request = shot->shoot->request;
    struct known_thread *known = shot->known;
    enum guard_advice advice = GUARD_STOP;
    if (request->stops == STOPS_AS_NEEDED && may_wait && !request->is_consistent)
        advice = transfer_guard_advise(&known->guard, &known->probe, &shot->guarded_since);
    if (advice == GUARD_LEAVE)
        shot_give_up(shot,
                     "a stop would cut the thread's write short; \"consistent\" stops it anyway");
    else if (request->stops == STOPS_AS_NEEDED ||
             (request->stops == STOPS_AT_ONCE && !transfer_guard_has_seen(&known->guard)))
        shot->needs_stop = advice == GUARD_STOP;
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
        return take_registers(shot, paused);
    }
    if (is_blocked) {
        shot->registers = shot->known->probe.registers;
        shot->is_from_stop = false;
        shot->state = SHOT_COPIED;
    }
    return is_blocked;
}

static void confirm(struct shot *shot) {
    if (shot->is_from_stop || probe_confirm(&shot->known->probe))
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
            walk_live(shot);
        } else {
            prepare_copy(shot, shot->known->stack_size ? shot->known->stack_size : FIRST_COPY_SIZE);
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

/* Whether a stop found the thread in the call that it had been seen blocked in. */
static bool was_stopped_in_call(const struct shot *shot) {
    const struct probe *probe = &shot->known->probe;
    const struct arch *arch = shot->shoot->arch;
    int result_slot = arch->syscalls.result_slot;
    /* Some kernels have already gone back to the instruction, and put the argument back. */
    uint64_t distance =
        probe->registers.values[arch->pc_slot] - shot->registers.values[arch->pc_slot];
    bool is_rewound = distance == restart_distance(arch, &shot->registers);
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (slot != (is_rewound ? arch->pc_slot : result_slot) &&
            probe->registers.known & SLOT_BIT(slot) &&
            probe->registers.values[slot] != shot->registers.values[slot])
            return false;
    }
    int64_t result = sign_extend(shot->registers.values[result_slot], arch->format.word_size);
    return is_rewound || result == -EINTR ||
           (result <= -FIRST_RESTART_ERROR && result >= -LAST_RESTART_ERROR);
}

void shots_note_calls(struct shot *shots, size_t count) {
    for (struct shot *shot = shots; shot < shots + count; shot++) {
        const struct probe *probe = &shot->known->probe;
        if (!shot->is_walked || !probe->registers.known || probe->call.number < 0 ||
            (shot->is_from_stop && !was_stopped_in_call(shot)))
            continue;
        shot->thread->wait = thread_wait_create(
            &probe->call, probe->registers.values[probe->arch->sp_slot], probe->sleep_id);
        shot->thread->wait->was_woken = shot->is_from_stop;
    }
}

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

static void take_stopped(struct tracee *tracee) {
    struct shot *shot = tracee->context;
    if (!take_registers(shot, tracee))
        return;
    if (shot->is_live) {
        walk_live(shot);
        return;
    }
    prepare_copy(shot, MAX(STOPPED_COPY_SIZE, 2 * shot->known->stack_size));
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
        struct tracee tracee = {shot->thread->tid, .restarts_timeouts = shot->has_run,
                                .context = shot};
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
