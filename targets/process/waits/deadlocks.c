#include "targets/process/waits/deadlocks.h"

#include "modules/elf/elf_symbol.h"
#include "modules/symbols/demangle.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    /* A thread in a cycle can still run for a moment: after a stop, or to handle a signal. */
    MAX_TRIES = 3,
    MAX_TRIES_AFTER_STOP = 12,
    FIRST_DELAY_US = 50,
};

enum verdict {
    PROVEN,
    REFUTED,
    UNSETTLED,
};

static struct thread_wait *wait_at(const GPtrArray *cycle, size_t index) {
    return ((const struct held_lock *)cycle->pdata[index])->wait;
}

static bool is_still_held(struct process *process, const struct held_lock *held) {
    struct reader *memory = address_map_memory(process->target.map);
    struct data_format format = process->target.arch->format;
    const struct system_call *call = &held->wait->call;
    struct lock now = lock_call_is_plain_sleep(call)
                          ? lock_inheriting_at(memory, format, held->lock.address)
                          : lock_of_call(memory, format, call);
    return now.kind == held->lock.kind && now.holder == held->lock.holder;
}

static enum verdict try_proof(struct process *process, const GPtrArray *cycle) {
    g_autofree struct probe *probes = g_new(struct probe, cycle->len);
    bool are_blocked = true;
    bool has_moved_on = false;
    for (size_t i = 0; i < cycle->len; i++) {
        const struct held_lock *held = cycle->pdata[i];
        probe_init(&probes[i], process->directory, held->waiter);
        are_blocked = are_blocked && probe_look(&probes[i], process->target.arch) == SEEN_BLOCKED;
        has_moved_on |=
            are_blocked && memcmp(&probes[i].call, &held->wait->call, sizeof probes->call) != 0;
    }
    bool are_held = true;
    for (size_t i = 0; i < cycle->len; i++)
        are_held = are_held && is_still_held(process, cycle->pdata[i]);
    for (size_t i = 0; i < cycle->len; i++) {
        are_blocked = are_blocked && probe_confirm(&probes[i]);
        probe_deinit(&probes[i]);
    }
    return has_moved_on || !are_held ? REFUTED : are_blocked ? PROVEN : UNSETTLED;
}

static bool is_in_shared_memory(const struct process *process, uint64_t address) {
    g_autoptr(GString) text = g_string_new(NULL);
    if (!file_read_at(process->map.thread, "maps", text))
        return true;
    for (char *rest = text->str, *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t start = strtoull(line, &line, 16);
        uint64_t end = strtoull(line + 1, &line, 16);
        if (address >= start && address < end)
            return line[sizeof " rwx" - 1] == 's';
    }
    return true;
}

static bool is_certain(struct process *process, const GPtrArray *cycle) {
    /* A holder in another namespace may well have the same small id as a thread in this one. */
    for (size_t i = 0; i < cycle->len && pid_namespace_is_nested(&process->ids); i++) {
        const struct lock *lock = &((const struct held_lock *)cycle->pdata[i])->lock;
        if (lock->is_shared && is_in_shared_memory(process, lock->address))
            return false;
    }
    int max_tries = MAX_TRIES;
    for (size_t i = 0; i < cycle->len; i++) {
        if (wait_at(cycle, i)->was_woken)
            max_tries = MAX_TRIES_AFTER_STOP;
    }
    enum verdict verdict = try_proof(process, cycle);
    for (int tries = 0; verdict == UNSETTLED && tries < max_tries; tries++) {
        g_usleep(FIRST_DELAY_US << tries);
        verdict = try_proof(process, cycle);
    }
    return verdict == PROVEN;
}

static char *find_variable(struct elf_symbol_table table, uint64_t elf_address) {
    for (size_t i = 0; i < table.count; i++) {
        struct elf_symbol symbol = elf_symbol_at(&table, i);
        uint64_t offset = elf_address - symbol.value;
        if (symbol.type != STT_OBJECT || offset >= symbol.size)
            continue;
        const char *stored = bytes_string(table.strings, symbol.name_offset);
        g_autofree char *demangled = demangle(stored);
        const char *name = demangled ? demangled : stored;
        return offset ? g_strdup_printf("%s+%" PRIu64, name, offset) : g_strdup(name);
    }
    return NULL;
}

/* A lock's variable is nearly always in a module that has code on the waiter's stack. */
static char *name_lock(const struct stack *stack, uint64_t address) {
    g_autoptr(GHashTable) searched = g_hash_table_new(NULL, NULL);
    char *name = NULL;
    for (size_t i = 0; i < stack->count && !name; i++) {
        const struct mapping *mapping = stack->frames[i].mapping;
        if (!mapping || !mapping->module || !g_hash_table_add(searched, mapping->module))
            continue;
        const struct elf_image *image = module_image(mapping->module);
        struct elf_symbol_table table = elf_full_symbols(image);
        name = find_variable(table.count ? table : elf_dynamic_symbols(image),
                             address - mapping->load_bias);
    }
    return name;
}

static void mark_cycle(const GArray *threads, const GPtrArray *cycle) {
    int lowest = INT_MAX;
    for (size_t i = 0; i < cycle->len; i++)
        lowest = MIN(lowest, ((const struct held_lock *)cycle->pdata[i])->waiter);
    for (size_t i = 0; i < cycle->len; i++) {
        const struct held_lock *held = cycle->pdata[i];
        held->wait->deadlock = lowest;
        if (held->lock.kind != WAIT_THREAD)
            held->wait->symbol =
                name_lock(&thread_list_find(threads, held->waiter)->stack, held->lock.address);
    }
}

static void judge_cycle(struct process *process, const GArray *threads, const GPtrArray *cycle) {
    bool is_proven = is_certain(process, cycle);
    bool will_end = false;
    for (size_t i = 0; i < cycle->len; i++) {
        will_end |= wait_at(cycle, i)->has_timeout;
        if (!is_proven) /* Some holder is from after its waiter's stack. */
            wait_at(cycle, i)->holder = 0;
    }
    if (is_proven && !will_end)
        mark_cycle(threads, cycle);
}

static int compare_waiter(const void *tid, const void *held) {
    return *(const int *)tid - ((const struct held_lock *)held)->waiter;
}

static struct held_lock *next_in_chain(const GArray *locks, const struct held_lock *held) {
    return bsearch(&held->wait->holder, locks->data, locks->len, sizeof *held, compare_waiter);
}

/* Each thread waits for one other, so a chain from any thread ends, or runs into one cycle. */
void deadlocks_find(struct process *process, const GArray *threads, const GArray *locks) {
    struct held_lock *all = (struct held_lock *)locks->data;
    g_autofree size_t *reached_from = g_new0(size_t, locks->len);
    for (size_t start = 1; start <= locks->len; start++) {
        struct held_lock *held = &all[start - 1];
        for (; held && !reached_from[held - all]; held = next_in_chain(locks, held))
            reached_from[held - all] = start;
        if (!held || reached_from[held - all] != start)
            continue;
        g_autoptr(GPtrArray) cycle = g_ptr_array_new();
        for (struct held_lock *member = held; cycle->len == 0 || member != held;
             member = next_in_chain(locks, member))
            g_ptr_array_add(cycle, member);
        judge_cycle(process, threads, cycle);
    }
}
