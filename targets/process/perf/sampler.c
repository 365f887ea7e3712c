#include "targets/process/perf/sampler.h"

#include "targets/process/perf/perf_events.h"
#include "targets/process/procfs.h"

#include <unistd.h>

struct sampler {
    struct perf_events *events;
    const struct arch *arch;
    int rate;
    uint64_t taken_count;
    uint64_t lost_count;
    struct task_stat first;
    struct task_stat latest;
};

struct sample_reader {
    struct reader reader;
    const struct perf_sample *sample;
    uint64_t sp;
    const struct arch *arch;
    const struct cfi_row *row; /* The top frame's, or NULL. */
};

/* The copy starts at sp. In an epilogue, the tables still place registers below that, although they
 * have been popped. So those words are in the registers again. */
static bool read_popped(const struct sample_reader *reader, uint64_t address, void *out,
                        size_t size) {
    const struct cfi_row *row = reader->row;
    const struct arch *arch = reader->arch;
    const struct registers *registers = &reader->sample->registers;
    uint64_t base;
    uint64_t value;
    if (!row || size != arch->format.word_size || row->cfa.kind != CFI_REGISTER_PLUS ||
        !registers_get(registers, arch_slot(arch, row->cfa.base), &base))
        return false;
    for (const struct cfi_rule *rule = row->rules; rule < row->rules + row->rule_count; rule++) {
        if (rule->kind == CFI_AT_CFA && base + row->cfa.offset + rule->offset == address &&
            rule->column != row->return_column &&
            registers_get(registers, arch_slot(arch, rule->column), &value)) {
            number_encode(out, size, arch->format.big_endian, value);
            return true;
        }
    }
    return false;
}

static bool read_sample(struct reader *base, uint64_t address, void *out, size_t size) {
    const struct sample_reader *reader = CONTAINER_OF(base, struct sample_reader, reader);
    if (address < reader->sp && reader->sp - address <= reader->arch->red_zone)
        return read_popped(reader, address, out, size);
    struct bytes copy = {reader->sample->stack, reader->sample->size};
    struct bytes part = bytes_slice(copy, address - reader->sp, size);
    if (part.data) {
        memcpy(out, part.data, size);
        return true;
    }
    base->has_missed = true;
    base->missed_address = address;
    return false;
}

static void walk_sample(struct target *target, const struct perf_sample *sample,
                        const struct walk_options *walk, struct stack *stack) {
    const struct arch *arch = target->arch;
    uint64_t pc = sample->registers.values[arch->pc_slot];
    struct sample_reader reader = {
        {read_sample},
        sample,
        sample->registers.values[arch->sp_slot],
        arch,
        address_map_table_row(target->map, address_map_find(target->map, pc), pc)};
    walk_stack(&(struct walk_subject){arch, target->map, &reader.reader}, walk, &sample->registers,
               stack);
}

struct sampler *sampler_create(struct target *target, int rate, struct error *error) {
    struct process *process = (struct process *)target;
    struct sampler sampler = {perf_events_create(process, rate, error), target->arch, rate};
    procfs_read_process_stat(process->directory, &sampler.first);
    sampler.latest = sampler.first;
    return sampler.events ? g_memdup2(&sampler, sizeof sampler) : NULL;
}

void sampler_destroy(struct sampler *sampler) {
    if (sampler)
        perf_events_destroy(sampler->events);
    g_free(sampler);
}

/* An exec may bring another architecture, and with it other registers. */
static bool follow_exec(struct sampler *sampler, struct process *process, struct error *error) {
    if (sampler->arch == process->target.arch)
        return true;
    struct perf_events *events = perf_events_create(process, sampler->rate, error);
    if (!events)
        return false;
    perf_events_destroy(sampler->events);
    sampler->events = events;
    sampler->arch = process->target.arch;
    return true;
}

bool sampler_take(struct sampler *sampler, struct target *target, const struct walk_options *walk,
                  GArray *threads, struct error *error) {
    struct process *process = (struct process *)target;
    if (!target->arch)
        return process_explain_loss(process, error);
    if (!follow_exec(sampler, process, error))
        return false;
    g_autoptr(GPtrArray) samples = perf_events_take(sampler->events, &sampler->lost_count);
    for (size_t i = 0; i < samples->len && target->arch == sampler->arch; i++) {
        const struct perf_sample *sample = samples->pdata[i];
        if (!sample->registers.known) {
            address_map_load(target->map); /* That finds the new architecture. */
            continue;
        }
        struct thread thread = {.tid = sample->tid, .state = THREAD_RUNNING};
        struct task_stat stat;
        bool is_there = procfs_read_stat(process->directory, sample->tid, &stat);
        g_strlcpy(thread.name, is_there ? stat.name : target->name, sizeof thread.name);
        walk_sample(target, sample, walk, &thread.stack);
        g_array_append_val(threads, thread);
    }
    sampler->taken_count += samples->len;
    procfs_read_process_stat(process->directory, &sampler->latest);
    return true;
}

static int64_t samples_in(const struct sampler *sampler, uint64_t ticks) {
    return (int64_t)ticks * sampler->rate / sysconf(_SC_CLK_TCK);
}

struct sampler_totals sampler_totals(const struct sampler *sampler) {
    uint64_t kernel_ticks = sampler->latest.kernel_ticks - sampler->first.kernel_ticks;
    int64_t due =
        samples_in(sampler, sampler->latest.user_ticks - sampler->first.user_ticks + kernel_ticks);
    struct sampler_totals totals = {sampler->lost_count};
    if (perf_events_omit_kernel(sampler->events))
        totals.kernel_count = samples_in(sampler, kernel_ticks);
    int64_t missed =
        due - (int64_t)(sampler->taken_count + totals.lost_count + totals.kernel_count);
    /* The process's times are only so exact. */
    if (missed > due / 20 + samples_in(sampler, 2) + 2)
        totals.missed_count = missed;
    return totals;
}
