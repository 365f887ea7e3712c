#include "cli/sampling.h"

#include "cli/interruption.h"
#include "support/terminal.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    MAX_FRAMES = 4096,
    PROGRESS_INTERVAL_US = 100000,
    /* With no blocked threads to look at, this only has to keep up with changes to the modules. */
    COLLECTION_RATE = 40,
};

static void sleep_until(int64_t time) {
    struct timespec end = {time / G_USEC_PER_SEC, time % G_USEC_PER_SEC * 1000};
    while (!interruption_signal() &&
           clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) != 0)
        continue;
}

static bool counts(const struct sampling *sampling, const struct thread *thread) {
    if (thread->state == THREAD_EXITED || (sampling->sampler && thread->message))
        return false;
    return thread->state == THREAD_RUNNING ? !sampling->sampler : !sampling->is_running_only;
}

static bool looks_at_threads(const struct sampling *sampling) {
    return !sampling->sampler || !sampling->is_running_only;
}

/* What is seen now stands for `tick_count` ticks, so that time in which we fell behind still
 * counts. */
static bool take(struct sampling *sampling, uint64_t tick_count, struct error *error) {
    struct target *target = sampling->subject.target;
    struct capture_request request = {.walk = {MAX_FRAMES, ALL_METHODS},
                                      .omits_waits = true,
                                      .stops = sampling->stops ? STOPS_AT_ONCE : STOPS_NEVER};
    g_autoptr(GArray) seen = thread_list_create();
    g_autoptr(GArray) sampled = thread_list_create();
    if (tick_count > 0 && looks_at_threads(sampling) &&
        !target->operations->capture(target, &request, seen, error))
        return false;
    enum thread_state state;
    if (sampling->sampler &&
        !sampler_take(sampling->sampler, target, &request.walk, sampled, error))
        return false;
    /* Walks that were made as the process went have lost its modules. */
    if (!target->operations->check(target, &state, error))
        return false;
    struct labels *labels = sampling->subject.labels;
    labels_prepare(labels, sampling->symbols);
    for (size_t i = 0; i < seen->len; i++) {
        const struct thread *thread = &g_array_index(seen, struct thread, i);
        if (counts(sampling, thread))
            profile_add_thread(&sampling->profile, thread, labels, sampling->symbols, tick_count);
    }
    for (size_t i = 0; i < sampled->len; i++)
        profile_add_thread(&sampling->profile, &g_array_index(sampled, struct thread, i), labels,
                           sampling->symbols, 1);
    return true;
}

static void show_progress(const struct sampling *sampling) {
    fprintf(stderr, TERMINAL_CLEAR_LINE "Sampling: %.1f", (double)sampling->elapsed_us / 1e6);
    if (sampling->duration_us)
        fprintf(stderr, " of %g", (double)sampling->duration_us / 1e6);
    fprintf(stderr, " s, %" PRIu64 " samples. Ctrl-C ends it early.", sampling->profile.total);
}

bool sampling_run(struct sampling *sampling, struct error *error) {
    interruption_defer();
    bool shows_progress = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    int64_t rate = looks_at_threads(sampling) ? sampling->rate : COLLECTION_RATE;
    int64_t limit =
        MIN(sampling->duration_us ? sampling->duration_us : G_MAXINT64, G_MAXINT64 / rate / 2);
    int64_t tick_limit = (limit * rate + G_USEC_PER_SEC - 1) / G_USEC_PER_SEC;
    int64_t start = g_get_monotonic_time();
    int64_t shown_at = -PROGRESS_INTERVAL_US;
    bool ok = true;
    for (int64_t ticks = 0; ok && !interruption_signal() && sampling->elapsed_us < limit;) {
        /* Anywhere in its interval, so as not to keep step with a timer in the program. */
        int64_t due = (ticks * G_USEC_PER_SEC + g_random_int_range(0, G_USEC_PER_SEC)) / rate + 1;
        sleep_until(start + MIN(due, limit));
        sampling->elapsed_us = g_get_monotonic_time() - start;
        int64_t reached = MIN(sampling->elapsed_us * rate / G_USEC_PER_SEC + 1, tick_limit);
        ok = take(sampling, reached - ticks, error);
        ticks = reached;
        address_map_finish_request(sampling->subject.target->map);
        if (shows_progress && sampling->elapsed_us - shown_at >= PROGRESS_INTERVAL_US) {
            show_progress(sampling);
            shown_at = sampling->elapsed_us;
        }
    }
    if (shows_progress)
        fputs(TERMINAL_CLEAR_LINE, stderr);
    return ok;
}
