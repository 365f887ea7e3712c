#include "targets/process/waits/parked_thread.h"

enum {
    MAX_DEPTH = 6,      /* Of the lock function, in frames, */
    MAX_DISTANCE = 768, /* and of its word, in bytes. */
};

static bool is_in_lock_function(const struct frame *frame) {
    const struct mapping *mapping = frame->mapping;
    if (!mapping || !mapping->module)
        return false;
    /* Nothing else in glibc sleeps for ever on a zero of its own. */
    if (g_str_has_prefix(mapping->module_name, "libc.so") ||
        g_str_has_prefix(mapping->module_name, "libpthread"))
        return true;
    uint64_t start;
    g_autofree char *name =
        module_symbol(mapping->module, frame_address(frame) - mapping->load_bias, &start);
    return g_strcmp0(name, "__pthread_mutex_lock_full") == 0;
}

/* The frame that holds the futex word, if it is the lock function's; else 0. */
static size_t find_lock_frame(const struct stack *stack, uint64_t word) {
    for (size_t i = 1; i + 1 < stack->count && i < MAX_DEPTH; i++) {
        if (word >= stack->frames[i].sp && word < stack->frames[i + 1].sp)
            return is_in_lock_function(&stack->frames[i]) ? i : 0;
    }
    return 0;
}

struct search {
    struct reader *memory;
    struct data_format format;
    struct lock found;
    size_t count; /* Above 1 if there are several. */
};

static void consider(struct search *search, uint64_t pointer) {
    struct lock lock = lock_inheriting_at(search->memory, search->format, pointer);
    if (lock.holder && lock.address != search->found.address) {
        search->found = lock;
        search->count++;
    }
}

/* The function's registers, or failing them its variables. Above those are the registers that it
 * saved for its caller, who may be using any mutex. */
static bool search_frame(const struct process *process, const struct stack *stack, size_t index,
                         struct lock *lock) {
    const struct arch *arch = process->target.arch;
    struct search search = {address_map_memory(process->target.map), arch->format};
    uint64_t value;
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (!(arch->preserved_slots & SLOT_BIT(slot)))
            continue;
        if (!registers_get(&stack->registers[index], slot, &value))
            return false;
        consider(&search, value);
    }
    size_t word_size = arch->format.word_size;
    uint64_t start = stack->frames[index].sp;
    uint64_t end = stack->frames[index + 1].sp - arch->calls.return_address_size -
                   __builtin_popcountll(arch->preserved_slots) * word_size;
    if (search.count == 0 && end - start <= MAX_DISTANCE) {
        for (uint64_t at = start; at < end; at += word_size) {
            if (reader_word(search.memory, at, arch->format, &value))
                consider(&search, value);
        }
    }
    *lock = search.found;
    return search.count == 1;
}

bool parked_thread_find_mutex(struct process *process, const struct thread *thread,
                              struct lock *lock) {
    const struct thread_wait *wait = thread->wait;
    uint64_t word = wait->call.arguments[0];
    if (!lock_call_is_plain_sleep(&wait->call) || word - wait->sp > MAX_DISTANCE)
        return false;
    bool is_cut_short = thread->stack.end == END_LIMIT && thread->stack.count <= MAX_DEPTH;
    if (!is_cut_short && !find_lock_frame(&thread->stack, word))
        return false;
    struct capture_request request = {thread->tid, .walk = {MAX_DEPTH + 1, ALL_METHODS},
                                      .omits_waits = true};
    g_autoptr(GArray) again = thread_list_create();
    struct error error;
    size_t index = 0;
    /* The first look spares other threads the stop. */
    for (int look = !is_cut_short; look < 2; look++) {
        request.walk.keeps_registers = look == 1;
        if (!process_capture(process, &request, again, &error) || again->len == 0)
            return false;
        index = find_lock_frame(&g_array_index(again, struct thread, 0).stack, word);
        if (!index)
            return false;
    }
    return search_frame(process, &g_array_index(again, struct thread, 0).stack, index, lock);
}
