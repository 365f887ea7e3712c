#include "targets/process/perf/perf_events.h"

#include "support/scoped.h"
#include "support/thread.h"
#include "targets/process/procfs.h"

#include <errno.h>
#include <sys/ioctl.h>

enum {
    /* Every user may lock this much for each processor. It holds eight samples. */
    RING_SIZE = 512 << 10,
    PERIODS_PER_DRAIN = 3,
    MAX_KEPT_SAMPLES = 4096,
    MAX_LISTINGS = 8,
};

struct perf_events {
    int pid;
    struct perf_layout layout;
    struct perf_event_attr attributes;
    GArray *descriptors; /* One for each thread and processor. */
    struct perf_ring *rings;
    int processor_count;

    /* The taker may be busy for seconds with a debug file, so a thread keeps the rings empty. */
    pthread_t drainer;
    bool has_drainer;
    pthread_mutex_t lock;
    pthread_cond_t closing;
    bool is_closing;
    GPtrArray *samples;
    uint64_t lost_count;
};

static void drain(struct perf_events *events) {
    for (int i = 0; i < events->processor_count; i++) {
        if (events->rings[i].header)
            events->lost_count +=
                perf_ring_drain(&events->rings[i], &events->layout, events->pid, events->samples);
    }
    if (events->samples->len > MAX_KEPT_SAMPLES) {
        events->lost_count += events->samples->len - MAX_KEPT_SAMPLES;
        g_ptr_array_set_size(events->samples, MAX_KEPT_SAMPLES);
    }
}

static void *keep_draining(void *argument) {
    struct perf_events *events = argument;
    int64_t interval = (int64_t)events->attributes.sample_period / 1000 * PERIODS_PER_DRAIN;
    SCOPED_LOCK(&events->lock);
    while (!events->is_closing) {
        drain(events);
        thread_wait_until(&events->closing, &events->lock, g_get_monotonic_time() + interval);
    }
    return NULL;
}

static bool explain_failure(const char *what, struct error *error) {
    if (errno == EMFILE || errno == ENFILE)
        return FAIL(error, ERROR_LIMIT,
                    "perf events need a file for each thread and processor: %s; raise `ulimit -n`",
                    g_strerror(errno));
    return FAIL(
        error, errno == EACCES || errno == EPERM ? ERROR_PERMISSION_DENIED : ERROR_SYSTEM,
        "%s (%s); run stackd as root, or `sudo sysctl kernel.perf_event_paranoid=1`, and in "
        "a container add --cap-add=PERFMON",
        what, g_strerror(errno));
}

/* An event that threads inherit must be bound to one processor. */
static bool follow_thread(struct perf_events *events, int tid, struct error *error) {
    for (int processor = 0; processor < events->processor_count; processor++) {
        int event = perf_event_open(&events->attributes, tid, processor);
        if (event < 0 && (errno == ESRCH || errno == ENODEV)) /* It has gone, or is offline. */
            continue;
        if (event < 0)
            return explain_failure("the kernel refuses perf events", error);
        g_array_append_val(events->descriptors, event);
        struct perf_ring *ring = &events->rings[processor];
        if (ring->header ? ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->event) != 0
                         : !perf_ring_init(ring, event, RING_SIZE))
            return explain_failure("the kernel refuses memory for perf events", error);
    }
    return true;
}

/* A thread that starts before its parent has events inherits none, so the list is read again. */
static bool follow_threads(struct perf_events *events, int process, struct error *error) {
    g_autoptr(GHashTable) followed = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(int));
    bool has_new = true;
    for (int listing = 0; has_new && listing < MAX_LISTINGS; listing++) {
        procfs_list_threads(process, tids);
        has_new = false;
        for (size_t i = 0; i < tids->len; i++) {
            int tid = g_array_index(tids, int, i);
            if (!g_hash_table_add(followed, GINT_TO_POINTER(tid)))
                continue;
            has_new = true;
            if (!follow_thread(events, tid, error))
                return false;
        }
    }
    return true;
}

struct perf_events *perf_events_create(const struct process *process, int rate,
                                       struct error *error) {
    struct perf_events *events = g_new(struct perf_events, 1);
    int processor_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    *events = (struct perf_events){.pid = process->target.pid,
                                   .descriptors = g_array_new(false, false, sizeof(int)),
                                   .rings = g_new0(struct perf_ring, processor_count),
                                   .processor_count = processor_count,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .closing = PTHREAD_COND_INITIALIZER,
                                   .samples = g_ptr_array_new_with_free_func(g_free)};
    bool is_known = perf_layout_init(&events->layout, process->target.arch);
    events->attributes = perf_layout_attributes(&events->layout, 1000000000 / rate);
    events->attributes.inherit = true;
    events->attributes.inherit_thread = true;
    if (!is_known) {
        error_format(error, ERROR_UNSUPPORTED, "stackd cannot read perf events for %s",
                     process->target.arch->name);
    } else if (follow_threads(events, process->directory, error)) {
        events->has_drainer = pthread_create(&events->drainer, NULL, keep_draining, events) == 0;
        return events;
    }
    perf_events_destroy(events);
    return NULL;
}

void perf_events_destroy(struct perf_events *events) {
    pthread_mutex_lock(&events->lock);
    events->is_closing = true;
    pthread_cond_signal(&events->closing);
    pthread_mutex_unlock(&events->lock);
    if (events->has_drainer)
        pthread_join(events->drainer, NULL);
    for (int i = 0; i < events->processor_count; i++)
        perf_ring_deinit(&events->rings[i]);
    for (size_t i = 0; i < events->descriptors->len; i++)
        close(g_array_index(events->descriptors, int, i));
    g_array_unref(events->descriptors);
    g_ptr_array_unref(events->samples);
    g_free(events->rings);
    g_free(events);
}

GPtrArray *perf_events_take(struct perf_events *events, uint64_t *lost_count) {
    SCOPED_LOCK(&events->lock);
    drain(events);
    *lost_count += events->lost_count;
    events->lost_count = 0;
    GPtrArray *samples = events->samples;
    events->samples = g_ptr_array_new_with_free_func(g_free);
    return samples;
}

bool perf_events_omit_kernel(const struct perf_events *events) {
    return events->attributes.exclude_kernel;
}
