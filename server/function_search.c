#include "server/function_search.h"

#include "protocol/stack_json.h"
#include "targets/process/perf/sampler.h"
#include "targets/process/process.h"

#include <unistd.h>

enum {
    FIRST_REST_US = 1000,
    MAX_REST_US = 16000,
    MAX_REST_AFTER_STOPS_US = 100000,
    RESTS_PER_LOOK = 4, /* So that a target with many threads does not cost a whole processor. */
    SAMPLE_RATE = 200,
    /* A sampler takes a file for each thread and processor, and locked memory. */
    MAX_SAMPLERS = 8,
    MAX_SAMPLER_FILES = 2048,
};

struct function_search {
    const char *function;
    int64_t deadline;
    int64_t rest_us;
    int64_t look_us;
    bool is_last;
    bool has_stopped_threads; /* In the latest look. */
    struct sampler *sampler;
    bool has_sought_sampler;

    int tid; /* These three are set once it is found. */
    char *found;
    enum thread_state state;
    bool has_failed;
    struct error error;
};

static atomic_int sampler_count;

struct function_search *function_search_create(const char *function, int64_t deadline) {
    struct function_search *search = g_new(struct function_search, 1);
    *search = (struct function_search){function, deadline, FIRST_REST_US};
    return search;
}

void function_search_destroy(struct function_search *search) {
    sampler_count -= search->sampler != NULL;
    sampler_destroy(search->sampler);
    g_free(search->found);
    g_free(search);
}

static bool find_in(struct function_search *search, struct labels *labels, const GArray *threads) {
    labels_prepare(labels, SYMBOLS_FULL);
    for (size_t i = 0; i < threads->len; i++) {
        const struct thread *thread = &g_array_index(threads, struct thread, i);
        for (size_t j = 0; j < thread->stack.count; j++) {
            struct label_list list = labels_find(labels, &thread->stack.frames[j], SYMBOLS_FULL);
            for (const struct label *label = list.labels; label < list.labels + list.count;
                 label++) {
                if (function_has_name(label->function, search->function)) {
                    search->tid = thread->tid;
                    search->found = g_strdup(label->function);
                    return true;
                }
            }
        }
    }
    return false;
}

static void seek_sampler(struct function_search *search, struct target *target,
                         size_t thread_count) {
    if (search->has_sought_sampler || search->is_last ||
        thread_count * sysconf(_SC_NPROCESSORS_CONF) > MAX_SAMPLER_FILES)
        return;
    search->has_sought_sampler = true;
    if (++sampler_count <= MAX_SAMPLERS)
        search->sampler = sampler_create(target, SAMPLE_RATE, &(struct error){0});
    sampler_count -= search->sampler == NULL;
}

/* Stops many times a second would sooner or later cut a write short. True if none is needed. */
static bool look_without_stops(struct function_search *search, const struct subject *subject,
                               struct capture_request request) {
    struct target *target = subject->target;
    request.stops = STOPS_NEVER;
    g_autoptr(GArray) threads = thread_list_create();
    struct error error;
    if (!target->operations->capture(target, &request, threads, &error) ||
        (search->sampler && !sampler_take(search->sampler, target, &request.walk, threads, &error)))
        return false;
    if (find_in(search, subject->labels, threads))
        return true;
    bool has_running = false;
    for (size_t i = 0; i < threads->len; i++) {
        const struct thread *thread = &g_array_index(threads, struct thread, i);
        const struct stack *stack = &thread->stack;
        has_running |= thread->message && thread->state != THREAD_EXITED;
        bool is_past_copy = thread->state == THREAD_RUNNING && stack->end == END_UNREADABLE;
        if (is_past_copy || (stack->lacked_register && stack->end != END_OUTERMOST))
            return false;
    }
    if (has_running)
        seek_sampler(search, target, threads->len);
    return !has_running || search->sampler;
}

static bool look(struct function_search *search, const struct subject *subject) {
    struct target *target = subject->target;
    if (!target->operations->check(target, &search->state, &search->error))
        return false;
    struct capture_request request = {.walk = {WALK_MAX_FRAMES, ALL_METHODS}, .omits_waits = true};
    search->has_stopped_threads =
        !target_is_process(target) || !look_without_stops(search, subject, request);
    if (!search->has_stopped_threads)
        return true;
    g_autoptr(GArray) threads = thread_list_create();
    address_map_expire(target->map);
    if (!target->operations->capture(target, &request, threads, &search->error))
        return false;
    find_in(search, subject->labels, threads);
    return true;
}

bool function_search_look(struct function_search *search, const struct subject *subject) {
    int64_t start = g_get_monotonic_time();
    search->is_last |= start >= search->deadline;
    /* The monitor will tell of an exit. */
    search->has_failed = !look(search, subject) && search->error.kind != ERROR_NO_SUCH_PROCESS;
    address_map_finish_request(subject->target->map);
    search->look_us = g_get_monotonic_time() - start;
    return search->found || search->has_failed || search->is_last;
}

int64_t function_search_plan_rest(struct function_search *search) {
    int64_t longest = search->has_stopped_threads ? MAX_REST_AFTER_STOPS_US : MAX_REST_US;
    search->rest_us = MIN(2 * search->rest_us, longest);
    /* The first look is slow for another reason: it reads the debug files. */
    int64_t rest =
        MAX(search->rest_us, search->rest_us < longest ? 0 : RESTS_PER_LOOK * search->look_us);
    return MIN(g_get_monotonic_time() + rest, search->deadline);
}

void function_search_rest(struct function_search *search, struct run_monitor *monitor,
                          uint64_t mark, int64_t until) {
    struct run_status status;
    struct error error;
    search->is_last =
        !run_monitor_wait(monitor, mark, until, &status, &error) || status.state != THREAD_RUNNING;
}

bool function_search_report(const struct function_search *search, GString *out,
                            struct error *error) {
    if (search->found) {
        g_string_append_c(out, '{');
        json_member_string(out, "state", thread_state_name(search->state));
        json_member_number(out, "tid", search->tid);
        json_member_string(out, "function", search->found);
        g_string_append_c(out, '}');
    }
    if (search->has_failed)
        *error = search->error;
    return !search->has_failed;
}
