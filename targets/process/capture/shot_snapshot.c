/* Takes a running thread without stopping it, where the kernel lets us use perf events. */
#include "targets/process/capture/shot.h"

#include "targets/process/perf/perf_snapshot.h"

enum {
    MAX_TRIES = 4,
    MAX_AWAITED = 128, /* Each locks 68 KiB of memory. */
    READS_UNKNOWN = -1,
};

static int64_t count_reads(const struct process *process) {
    g_autoptr(GString) io = g_string_new(NULL);
    if (!file_read_at(process->directory, "io", io))
        return READS_UNKNOWN;
    return (int64_t)procfs_status_number(io->str, "syscr");
}

static bool begin(struct shot *shot) {
    struct shoot *shoot = shot->shoot;
    if (shot->snapshot_tries == MAX_TRIES || shoot->snapshot_count == MAX_AWAITED ||
        shot->known->is_scattered || shot->known->stack_size > PERF_STACK_COPY_SIZE)
        return false;
    shot->earlier_reads = count_reads(shoot->process);
    shot->snapshot =
        perf_snapshot_create(shoot->arch, shoot->process->target.pid, shot->thread->tid);
    shot->snapshot_tries = shot->snapshot ? shot->snapshot_tries + 1 : MAX_TRIES;
    shoot->snapshot_count += shot->snapshot != NULL;
    return shot->snapshot != NULL;
}

static void end(struct shot *shot) {
    shot->shoot->snapshot_count -= shot->snapshot != NULL;
    g_clear_pointer(&shot->snapshot, perf_snapshot_destroy);
}

/* The thread has run on, so a library that the walk found may have come since, in place of the one
 * that the thread was in. But no library is loaded without a `read` of its header. */
static bool may_have_met_new_library(const struct shot *shot) {
    const struct stack *stack = &shot->thread->stack;
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->frames[i].mapping && stack->frames[i].mapping->region.may_be_unloaded)
            return shot->earlier_reads == READS_UNKNOWN ||
                   shot->earlier_reads != count_reads(shot->shoot->process);
    }
    return false;
}

/* False if a stop could give a better stack. The copy has no red zone, and ends at 64 KiB. */
static bool walk_sample(struct shot *shot, struct perf_sample *sample) {
    if (!sample->registers.known)
        return false;
    shot->registers = sample->registers;
    stack_window_init(&shot->window, shot->registers.values[shot->shoot->arch->sp_slot],
                      sample->stack, sample->size);
    shot->window.size = sample->size;
    address_map_expire(shot->shoot->process->target.map);
    bool may_lack_library = !shot_walk(shot);
    /* In `sigreturn`, the kernel may have put back only some of the registers. */
    const struct stack *stack = &shot->thread->stack;
    bool may_be_torn = stack->count == 0 || stack->frames[0].is_trampoline;
    return !shot->window.reader.has_missed && !may_be_torn && !may_lack_library &&
           !may_have_met_new_library(shot);
}

bool shot_try_snapshot(struct shot *shot) {
    if (!shot->snapshot)
        return begin(shot);
    bool is_overdue = perf_snapshot_is_overdue(shot->snapshot) ||
                      g_get_monotonic_time() - shot->guard_wait.start > GUARD_LONGEST_WAIT_US;
    g_autofree struct perf_sample *sample = perf_snapshot_take(shot->snapshot);
    if (!sample && !is_overdue)
        return true;
    end(shot);
    if (!sample)
        shot->snapshot_tries = MAX_TRIES;
    if (!sample || !walk_sample(shot, sample))
        return begin(shot);
    shot->source = FROM_SNAPSHOT;
    shot->state = SHOT_COPIED;
    shot->thread->state = THREAD_RUNNING;
    return true;
}

void shots_end_snapshots(struct shot *shots, size_t count) {
    for (struct shot *shot = shots; shot < shots + count; shot++)
        end(shot);
}
