/* Perf events that copy a running thread's registers and stack, and the buffer that they fill. */
#pragma once

#include "unwind/arch/arch.h"

#include <glib.h>
#include <linux/perf_event.h>

enum {
    PERF_STACK_COPY_SIZE = 65528, /* The most that the kernel allows. */
    PERF_MAX_RECORD_SIZE = 1 << 16,
};

struct perf_sample {
    int tid;
    struct registers registers; /* None are known if an exec has changed the word size. */
    size_t size;
    uint8_t stack[]; /* From sp up. */
};

/* Which registers a sample holds. */
struct perf_layout {
    const struct arch *arch;
    uint64_t mask;
    int8_t slots[REGISTER_SLOTS]; /* In the order of the bits. */
};

/* False for an architecture whose samples we cannot read. */
bool perf_layout_init(struct perf_layout *layout, const struct arch *arch);

/* Of an event that writes a record that a ring can read, for each period that a thread runs. */
struct perf_event_attr perf_layout_attributes(const struct perf_layout *layout, uint64_t period_ns);

/* Settles for less, and says so in `attributes`, where the kernel is older than 5.13 or the user
 * has no privilege. A `processor` of -1 is any. Returns -1 with errno set. */
int perf_event_open(struct perf_event_attr *attributes, int tid, int processor);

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
