/* The buffer into which the kernel writes the samples of one processor. For perf_events.c. */
#pragma once

#include "targets/process/perf/perf_events.h"

#include <linux/perf_event.h>

/* Which registers a sample holds. */
struct perf_layout {
    const struct arch *arch;
    uint64_t mask;
    int8_t slots[REGISTER_SLOTS]; /* In the order of the bits. */
};

/* False for an architecture whose samples we cannot read. */
bool perf_layout_init(struct perf_layout *layout, const struct arch *arch);

/* Asks for the records that a ring can read. */
void perf_layout_apply(const struct perf_layout *layout, struct perf_event_attr *attributes);

struct perf_ring {
    int event;                           /* The one that the buffer belongs to, borrowed. */
    struct perf_event_mmap_page *header; /* NULL until it is mapped. */
    size_t size;
    /* A thread may have both inherited an event and been given one. Only one of them counts. */
    GHashTable *event_of_thread;
};

/* False with errno set. */
bool perf_ring_init(struct perf_ring *ring, int event, size_t size);
void perf_ring_deinit(struct perf_ring *ring);

/* Appends the samples of process `pid`, and returns how many the kernel had no room for. */
uint64_t perf_ring_drain(struct perf_ring *ring, const struct perf_layout *layout, int pid,
                         GPtrArray *samples);
