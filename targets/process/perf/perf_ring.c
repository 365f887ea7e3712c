#include "targets/process/perf/perf_ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    REGISTERS_ABI_32 = 1
};

bool perf_layout_init(struct perf_layout *layout, const struct arch *arch) {
    *layout = (struct perf_layout){arch};
    for (size_t bit = 0, count = 0; bit < arch->perf_slot_count; bit++) {
        if (arch->perf_slots[bit] == NO_SLOT)
            continue;
        layout->mask |= UINT64_C(1) << bit;
        layout->slots[count++] = arch->perf_slots[bit];
    }
    return layout->mask != 0;
}

struct perf_event_attr perf_layout_attributes(const struct perf_layout *layout,
                                              uint64_t period_ns) {
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .sample_type =
            PERF_SAMPLE_TID | PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = layout->mask,
        .sample_stack_user = PERF_STACK_COPY_SIZE,
    };
}

int perf_event_open(struct perf_event_attr *attributes, int tid, int processor) {
    for (;;) {
        int event =
            (int)syscall(SYS_perf_event_open, attributes, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
        if (event < 0 && errno == EINVAL && attributes->inherit_thread)
            attributes->inherit_thread = false;
        else if (event < 0 && errno == EACCES && !attributes->exclude_kernel)
            attributes->exclude_kernel = true;
        else
            return event;
    }
}

bool perf_ring_init(struct perf_ring *ring, int event, size_t size) {
    void *memory = mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
    if (memory == MAP_FAILED)
        return false;
    *ring = (struct perf_ring){event, memory, size, g_hash_table_new(NULL, NULL)};
    return true;
}

void perf_ring_deinit(struct perf_ring *ring) {
    if (!ring->header)
        return;
    munmap(ring->header, getpagesize() + ring->size);
    g_hash_table_unref(ring->event_of_thread);
    ring->header = NULL;
}

static bool is_first_event(struct perf_ring *ring, int tid, uint64_t id) {
    void *first = g_hash_table_lookup(ring->event_of_thread, GINT_TO_POINTER(tid));
    if (!first)
        g_hash_table_insert(ring->event_of_thread, GINT_TO_POINTER(tid), GSIZE_TO_POINTER(id));
    return !first || first == GSIZE_TO_POINTER(id);
}

static struct perf_sample *read_sample(struct perf_ring *ring, const struct perf_layout *layout,
                                       int pid, struct cursor *record) {
    struct data_format format = layout->arch->format;
    int sample_pid = (int)cursor_unsigned(record, 4);
    struct perf_sample head = {(int)cursor_unsigned(record, 4)};
    uint64_t id = cursor_unsigned(record, 8);
    uint64_t abi = cursor_unsigned(record, 8);
    if (sample_pid != pid || abi == 0 || !is_first_event(ring, head.tid, id))
        return NULL;
    if ((abi == REGISTERS_ABI_32) != (format.word_size == 4))
        return g_memdup2(&head, sizeof head);
    for (int i = 0; i < __builtin_popcountll(layout->mask); i++)
        registers_set(&head.registers, layout->slots[i],
                      word_wrap(format, cursor_unsigned(record, 8)));
    struct bytes room = cursor_bytes(record, cursor_unsigned(record, 8));
    struct bytes stack = bytes_slice(room, 0, cursor_unsigned(record, 8));
    struct perf_sample *sample = g_malloc(sizeof head + stack.size);
    head.size = stack.size;
    *sample = head;
    if (stack.size > 0)
        memcpy(sample->stack, stack.data, stack.size);
    return sample;
}

uint64_t perf_ring_drain(struct perf_ring *ring, const struct perf_layout *layout, int pid,
                         GPtrArray *samples) {
    static const struct data_format host = {8, G_BYTE_ORDER == G_BIG_ENDIAN};
    const uint8_t *data = (uint8_t *)ring->header + getpagesize();
    uint64_t head = __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
    uint64_t lost_count = 0;
    struct perf_event_header header;
    for (uint64_t tail = ring->header->data_tail; tail < head; tail += header.size) {
        size_t offset = tail % ring->size;
        memcpy(&header, data + offset, sizeof header);
        struct bytes bytes = {data + offset, header.size};
        uint8_t joined[PERF_MAX_RECORD_SIZE];
        if (offset + header.size > ring->size) {
            size_t first = ring->size - offset;
            memcpy(mempcpy(joined, data + offset, first), data, header.size - first);
            bytes.data = joined;
        }
        struct cursor record = cursor_at(bytes, sizeof header, host);
        if (header.type == PERF_RECORD_LOST) {
            cursor_unsigned(&record, 8);
            lost_count += cursor_unsigned(&record, 8);
        }
        struct perf_sample *sample =
            header.type == PERF_RECORD_SAMPLE ? read_sample(ring, layout, pid, &record) : NULL;
        if (sample)
            g_ptr_array_add(samples, sample);
    }
    __atomic_store_n(&ring->header->data_tail, head, __ATOMIC_RELEASE);
    return lost_count;
}
