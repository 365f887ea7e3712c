#include "targets/process/perf/perf_snapshot.h"

#include "support/scoped.h"

#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PERIOD_NS = 40000, /* Several times what the timer's interrupt costs the thread. */
    OVERDUE_NS = 4000000,
};

struct perf_snapshot {
    int pid;
    int event;
    struct perf_layout layout;
    struct perf_ring ring;
};

/* The walks must still be able to open modules. The kernel hands out the lowest free number. */
static bool leaves_descriptors(int event) {
    return event < getdtablesize() / 4 * 3;
}

static bool start(struct perf_snapshot *snapshot, int tid) {
    struct perf_event_attr attributes = perf_layout_attributes(&snapshot->layout, PERIOD_NS);
    attributes.disabled = true;
    snapshot->event = perf_event_open(&attributes, tid, -1);
    return snapshot->event >= 0 && leaves_descriptors(snapshot->event) &&
           perf_ring_init(&snapshot->ring, snapshot->event, PERF_MAX_RECORD_SIZE) &&
           ioctl(snapshot->event, PERF_EVENT_IOC_REFRESH, 1) == 0; /* On, for one sample. */
}

struct perf_snapshot *perf_snapshot_create(const struct arch *arch, int pid, int tid) {
    struct perf_snapshot *snapshot = g_new(struct perf_snapshot, 1);
    *snapshot = (struct perf_snapshot){pid, -1};
    if (!perf_layout_init(&snapshot->layout, arch) || !start(snapshot, tid))
        g_clear_pointer(&snapshot, perf_snapshot_destroy);
    return snapshot;
}

void perf_snapshot_destroy(struct perf_snapshot *snapshot) {
    perf_ring_deinit(&snapshot->ring);
    scoped_close(&snapshot->event);
    g_free(snapshot);
}

struct perf_sample *perf_snapshot_take(struct perf_snapshot *snapshot) {
    g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func(g_free);
    perf_ring_drain(&snapshot->ring, &snapshot->layout, snapshot->pid, samples);
    return samples->len > 0 ? g_ptr_array_steal_index(samples, 0) : NULL;
}

bool perf_snapshot_is_overdue(const struct perf_snapshot *snapshot) {
    uint64_t run_ns;
    return read(snapshot->event, &run_ns, sizeof run_ns) != sizeof run_ns || run_ns > OVERDUE_NS;
}
