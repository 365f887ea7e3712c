#include "targets/process/capture/shot.h"

#include "targets/process/trace/restart.h"

#include <errno.h>

enum {
    MAX_COPY_SIZE = 256 << 10,
    LIVE_WINDOW_SIZE = 32 << 10,
    SMALLEST_PAGE = 4096,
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

void shot_prepare_copy(struct shot *shot, size_t size) {
    stack_window_init(&shot->window, copy_start(shot), arena_allocate(&shot->shoot->copies, size),
                      size);
}

static bool has_lost_its_way(const struct stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        if (!stack->frames[i].mapping || stack->frames[i].method == METHOD_SCAN)
            return true;
    }
    return stack->end != END_OUTERMOST && stack->end != END_LIMIT;
}

bool shot_walk(struct shot *shot) {
    struct shoot *shoot = shot->shoot;
    struct address_map *map = shoot->process->target.map;
    struct walk_subject subject = {shoot->arch, map, &shot->window.reader};
    uint64_t earlier_misses = address_map_counts(map).misses;
    walk_stack(&subject, &shoot->request->walk, &shot->registers, &shot->thread->stack);
    shot->is_walked = false;
    return address_map_counts(map).misses == earlier_misses ||
           !has_lost_its_way(&shot->thread->stack);
}

void shot_walk_live(struct shot *shot) {
    struct shoot *shoot = shot->shoot;
    if (!shoot->live_buffer)
        shoot->live_buffer = g_malloc(LIVE_WINDOW_SIZE);
    /* A library that is on a still thread's stack is loaded now, whatever it is a moment later. */
    struct address_map *map = shoot->process->target.map;
    if (address_map_is_changing(map) || shot->doubts_map)
        address_map_expire(map);
    stack_window_init(&shot->window, 0, shoot->live_buffer, LIVE_WINDOW_SIZE);
    shot->window.live_tid = shot->thread->tid;
    shot_walk(shot);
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
    if (shot->source != FROM_PROBE || shot->shoot->request->stops == STOPS_NEVER ||
        !(stack->lacked_register || shot->shoot->request->walk.keeps_registers))
        return false;
    bool is_whole = stack->end == END_OUTERMOST || stack->end == END_LIMIT;
    /* Nor is the one frame that only the link register leads to. */
    for (size_t i = arch_has_link_register(shot->shoot->arch) ? 2 : 0; i < stack->count; i++)
        is_whole &= !stack->frames[i].follows_gap;
    return (stack->lacked_register && !is_whole) || !probe_would_notice_stop(&shot->known->probe);
}

/* False if the thread may have left a library, which then went, before the walk looked for it. Of
 * a stopped thread's libraries, those that the map knew were checked while it was held. */
static bool walk_copy(struct shot *shot) {
    struct address_map *map = shot->shoot->process->target.map;
    uint64_t earlier_checks = address_map_counts(map).unloadable_checks;
    bool is_in_doubt =
        !shot_walk(shot) ||
        (address_map_counts(map).unloadable_checks > earlier_checks && shot->source == FROM_PROBE);
    if (!is_in_doubt || control_is_paused(shot->shoot->process->control) ||
        (shot->source == FROM_PROBE && probe_confirm(&shot->known->probe)))
        return true;
    address_map_expire(map);
    shot->doubts_map = true;
    return false;
}

void shots_walk(struct shot *shots, size_t count) {
    for (struct shot *shot = shots; shot < shots + count; shot++) {
        if (shot->state != SHOT_COPIED)
            continue;
        bool needs_walk = !shot->is_live && shot->source != FROM_SNAPSHOT;
        if ((needs_walk && !walk_copy(shot)) || shot->window.reader.has_missed) {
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

bool shot_take_registers(struct shot *shot, const struct tracee *tracee) {
    if (tracee->arch != shot->shoot->arch) {
        shot_give_up(shot, "the thread's registers are not of the program's architecture");
        return false;
    }
    shot->registers = tracee->registers;
    shot->source = FROM_STOP;
    shot->state = SHOT_COPIED;
    return true;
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
            (shot->source == FROM_STOP && !was_stopped_in_call(shot)))
            continue;
        shot->thread->wait = thread_wait_create(
            &probe->call, probe->registers.values[probe->arch->sp_slot], probe->sleep_id);
        shot->thread->wait->was_woken = shot->source == FROM_STOP;
    }
}
