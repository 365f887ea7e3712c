#include "targets/process/capture/capture.h"

#include "targets/process/capture/shot.h"
#include "targets/process/waits/waits.h"

enum {
    /* Threads whose stacks are copied at once; they stay in the processor's cache. */
    BATCH_SIZE = 64,
    MAX_EXECS = 16,
    CONSISTENT_ROUNDS = 4,
    PROMPT_PASSES = 4,
    STEADY_LISTINGS = 3,
    REST_DIVISOR = 32,
    MAX_REST_US = 1000,
    FIRST_DELAY_US = 500,
    MAX_DELAY_US = 32000,
};

struct capture {
    struct shoot shoot;
    GArray *tids;
    struct shot *shots;
    size_t count;
    bool has_same_threads;
    bool assumes_threads;
    size_t glimpse_count;
};

static struct known_thread *known_thread_create(const struct process *process, int tid) {
    struct known_thread *known = g_new0(struct known_thread, 1);
    probe_init(&known->probe, process->directory, tid);
    return known;
}

static int tid_of(const struct known_thread *known) {
    return known->probe.tid;
}

/* Makes the known threads those of `tids`. With `keeps_others`, it only adds. */
static void update_known_threads(struct process *process, const GArray *tids, bool keeps_others) {
    GPtrArray *threads = process->threads;
    size_t old_count;
    g_autofree struct known_thread **old = (void *)g_ptr_array_steal(threads, &old_count);
    g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func(known_thread_destroy);
    size_t next = 0;
    for (size_t i = 0; i <= tids->len; i++) {
        int tid = i < tids->len ? g_array_index(tids, int, i) : INT_MAX;
        while (next < old_count && tid_of(old[next]) < tid)
            g_ptr_array_add(keeps_others ? threads : dropped, old[next++]);
        if (next < old_count && tid_of(old[next]) == tid)
            g_ptr_array_add(threads, old[next++]);
        else if (i < tids->len)
            g_ptr_array_add(threads, known_thread_create(process, tid));
    }
    if (dropped->len > 0 || threads->len != old_count)
        process->steady_listings = 0;
    else if (!keeps_others && process->steady_listings < STEADY_LISTINGS)
        process->steady_listings++;
}

void known_thread_destroy(void *known) {
    probe_deinit(&((struct known_thread *)known)->probe);
    g_free(known);
}

/* If there are as many threads as we know, and each of ours then proves to be there, there were no
 * others. Counting takes one system call, where a listing looks up every thread twice. */
static bool may_assume_threads(const struct capture *capture) {
    const struct process *process = capture->shoot.process;
    const struct capture_request *request = capture->shoot.request;
    return request->tid == 0 && !request->is_consistent &&
           process->steady_listings == STEADY_LISTINGS &&
           procfs_count_threads(process->directory) == process->threads->len;
}

static bool has_assumed_wrongly(const struct capture *capture) {
    for (size_t i = 0; i < capture->count && capture->assumes_threads; i++) {
        if (capture->shots[i].state == SHOT_GONE)
            return true;
    }
    return false;
}

static bool list_threads(struct capture *capture, struct error *error) {
    struct process *process = capture->shoot.process;
    int tid = capture->shoot.request->tid;
    g_array_set_size(capture->tids, 0);
    capture->assumes_threads = may_assume_threads(capture);
    if (capture->assumes_threads) {
        for (size_t i = 0; i < process->threads->len; i++)
            g_array_append_vals(capture->tids, &(int){tid_of(process->threads->pdata[i])}, 1);
        return true;
    }
    if (tid != 0)
        g_array_append_val(capture->tids, tid);
    else if (!procfs_list_threads(process->directory, capture->tids))
        return process_explain_loss(process, error);
    /* A client that asks for one thread at a time never shows us which of the others have gone. */
    bool keeps_others =
        tid != 0 && process->threads->len <= 2 * procfs_count_threads(process->directory);
    update_known_threads(process, capture->tids, keeps_others);
    return true;
}

static void prepare_shots(struct capture *capture, GArray *threads) {
    struct process *process = capture->shoot.process;
    g_array_set_size(threads, 0);
    g_array_set_size(threads, capture->tids->len);
    g_free(capture->shots);
    capture->shots = g_new0(struct shot, capture->tids->len);
    capture->count = 0;
    for (size_t i = 0; i < process->threads->len && capture->count < threads->len; i++) {
        struct known_thread *known = process->threads->pdata[i];
        if (tid_of(known) != g_array_index(capture->tids, int, capture->count))
            continue;
        struct shot *shot = &capture->shots[capture->count];
        shot->shoot = &capture->shoot;
        shot->known = known;
        shot->thread = &g_array_index(threads, struct thread, capture->count++);
        shot->thread->tid = tid_of(known);
        shot->is_live = known->is_scattered || address_map_is_changing(process->target.map);
        known->probe.keeps_files = process->capture_count > 0;
    }
}

static bool any_shot(const struct shot *shots, size_t count, bool needs_stop) {
    for (size_t i = 0; i < count; i++) {
        if (shots[i].state == SHOT_WANTED && shots[i].needs_stop == needs_stop)
            return true;
    }
    return false;
}

static bool is_complete(const struct capture *capture) {
    return !any_shot(capture->shots, capture->count, false) &&
           !any_shot(capture->shots, capture->count, true);
}

static void glimpse_in_batches(struct capture *capture, int passes) {
    for (size_t first = 0; first < capture->count; first += BATCH_SIZE) {
        struct shot *batch = capture->shots + first;
        size_t count = MIN(BATCH_SIZE, capture->count - first);
        for (int pass = 0; pass < passes && any_shot(batch, count, false); pass++) {
            shots_glimpse(batch, count);
            capture->glimpse_count++;
            shots_walk(batch, count);
            arena_reset(&capture->shoot.copies);
        }
    }
}

/* The delay doubles: another tracer that has a thread may itself be waiting for a processor. */
static void delay_after_failures(const struct capture *capture) {
    unsigned tries = 0;
    for (const struct shot *shot = capture->shots; shot < capture->shots + capture->count; shot++) {
        if (shot->state == SHOT_WANTED)
            tries = MAX(tries, shot->stop_tries);
    }
    if (tries > 1)
        g_usleep(MIN(FIRST_DELAY_US << (tries - 2), MAX_DELAY_US));
}

/* Each thread at an instant of its own. The guard's patience and a shot's tries both run out. */
static void take_separately(struct capture *capture) {
    int64_t start = g_get_monotonic_time();
    glimpse_in_batches(capture, PROMPT_PASSES);
    while (!is_complete(capture)) {
        /* A thread that is to be stopped is stopped soon, before it is deep in some wait. */
        if (any_shot(capture->shots, capture->count, true)) {
            shots_stop(capture->shots, capture->count, NULL, NULL);
            address_map_expire(capture->shoot.process->target.map);
            shots_walk(capture->shots, capture->count);
            delay_after_failures(capture);
        } else { /* The threads that we wait for may need our processor. */
            g_usleep(1 + MIN((g_get_monotonic_time() - start) / REST_DIVISOR, MAX_REST_US));
        }
        glimpse_in_batches(capture, 1);
    }
    shots_end_snapshots(capture->shots, capture->count);
}

static void glimpse_the_rest(void *argument) {
    struct capture *capture = argument;
    shots_glimpse(capture->shots, capture->count);
    g_autoptr(GArray) now = g_array_new(false, false, sizeof(int));
    procfs_list_threads(capture->shoot.process->directory, now);
    capture->has_same_threads = now->len == capture->tids->len &&
                                memcmp(now->data, capture->tids->data, now->len * sizeof(int)) == 0;
}

/* All threads at one instant: those that run are held while the others are seen not to. */
static bool take_together(struct capture *capture) {
    for (int round = 0; round < CONSISTENT_ROUNDS; round++) {
        shots_stop(capture->shots, capture->count, glimpse_the_rest, capture);
        shots_walk(capture->shots, capture->count);
        arena_reset(&capture->shoot.copies);
        if (!capture->has_same_threads || is_complete(capture))
            return capture->has_same_threads;
        for (struct shot *shot = capture->shots; shot < capture->shots + capture->count; shot++) {
            if (shot->state == SHOT_GONE || shot->thread->message)
                continue;
            shot->state = SHOT_WANTED;
            shot->needs_stop |= shot->source == FROM_STOP || shot->has_run;
        }
    }
    return false;
}

static bool take_all(struct capture *capture, GArray *threads, struct error *error) {
    struct process *process = capture->shoot.process;
    capture->shoot.arch = process->target.arch;
    if (!capture->shoot.arch)
        return process_explain_loss(process, error);
    if (!list_threads(capture, error))
        return false;
    prepare_shots(capture, threads);
    if (!capture->shoot.request->is_consistent || control_is_paused(process->control)) {
        take_separately(capture);
        return true;
    }
    if (take_together(capture))
        return true;
    if (!control_pause(process->control, process->directory, error))
        return false;
    bool is_listed = list_threads(capture, error);
    if (is_listed) {
        prepare_shots(capture, threads);
        take_separately(capture);
    }
    control_resume(process->control);
    return is_listed;
}

static bool has_live_thread(const struct capture *capture) {
    for (const struct shot *shot = capture->shots; shot < capture->shots + capture->count; shot++) {
        if (shot->state != SHOT_GONE && shot->thread->state != THREAD_EXITED)
            return true;
    }
    return false;
}

static void drop_gone_threads(const struct capture *capture, GArray *threads) {
    for (size_t i = capture->count; i-- > 0;) {
        if (capture->shots[i].state == SHOT_GONE)
            g_array_remove_index(threads, i);
    }
}

bool process_capture(struct process *process, const struct capture_request *request,
                     GArray *threads, struct error *error) {
    struct address_map *map = process->target.map;
    struct capture capture = {.shoot = {.process = process, .request = request},
                              .tids = g_array_new(false, false, sizeof(int))};
    bool was_changing = address_map_is_changing(map);
    bool ok = take_all(&capture, threads, error);
    if (ok && !was_changing && capture.glimpse_count > 1) /* Some were copied after the checks. */
        address_map_check_used(map);
    /* The copies may be from one side of a change, and the modules from the other. */
    if (ok && (address_map_is_changing(map) != was_changing ||
               capture.shoot.arch != process->target.arch))
        ok = take_all(&capture, threads, error);
    if (ok && has_assumed_wrongly(&capture)) {
        process->steady_listings = 0;
        ok = take_all(&capture, threads, error);
    }
    /* An exec ends every thread but one, and gives that one another id. */
    for (int round = 0; ok && request->tid == 0 && !has_live_thread(&capture) &&
                        round < MAX_EXECS && process_map_choose_thread(&process->map);
         round++) {
        process->steady_listings = 0;
        ok = take_all(&capture, threads, error);
    }
    if (ok && !request->omits_waits)
        shots_note_calls(capture.shots, capture.count);
    if (ok)
        drop_gone_threads(&capture, threads);
    process->capture_count++;
    g_array_unref(capture.tids);
    g_free(capture.shots);
    g_free(capture.shoot.live_buffer);
    arena_deinit(&capture.shoot.copies);
    if (ok && !request->omits_waits)
        waits_describe(process, threads);
    return ok;
}
