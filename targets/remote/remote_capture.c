#include "targets/remote/remote_capture.h"

enum {
    FIRST_EXTENT = 6 << 10,
    GROWTH = 8,
    MAX_READ_AHEAD = 2 << 20,
    MAX_ROUNDS = 256,
};

struct attempt {
    struct reader reader;
    struct remote_map *map;
    struct thread *thread;
    struct registers registers;
    bool is_selected;
    bool has_registers;
    bool is_pending;
    uint64_t start; /* Of the bytes that were last asked for. */
    uint64_t size;
};

static void on_selected(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    ((struct attempt *)context)->is_selected = strcmp(reply->str, "OK") == 0;
}

/* After a failed "Hg", these would be the registers of the thread before. */
static void on_registers(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    struct attempt *attempt = context;
    if (attempt->is_selected)
        description_decode(&attempt->map->survey.description, reply, &attempt->registers);
}

static void ask_registers(struct attempt *attempt) {
    struct stub *stub = attempt->map->control->stub;
    attempt->is_selected = stub->lacks_threads;
    if (!stub->lacks_threads)
        link_ask(&stub->link, on_selected, attempt, 0, "Hg%s",
                 stub_thread_id(stub, attempt->thread->tid).text);
    link_ask(&stub->link, on_registers, attempt, 0, "g");
}

static void ask_stack(struct attempt *attempt, uint64_t start, uint64_t size) {
    attempt->start = start;
    attempt->size = size;
    page_cache_ask(attempt->map->control->memory, start, size);
}

static void begin(struct attempt *attempt, GHashTable *extents) {
    const struct arch *arch = attempt->map->target->arch;
    uint64_t pc;
    uint64_t sp;
    attempt->is_pending = attempt->has_registers =
        registers_get(&attempt->registers, arch->pc_slot, &pc) &&
        registers_get(&attempt->registers, arch->sp_slot, &sp);
    if (!attempt->is_pending)
        return;
    remote_map_want(attempt->map, pc);
    size_t extent =
        GPOINTER_TO_SIZE(g_hash_table_lookup(extents, GINT_TO_POINTER(attempt->thread->tid)));
    ask_stack(attempt, arch_stack_floor(arch, sp), FIRST_EXTENT + extent);
}

/* A walk would find its modules one after another, each at the cost of flights. Far ahead
 * of the walk may lie other data, whose pointers would fetch modules for nothing. */
static void want_modules(const struct attempt *attempt) {
    struct data_format format = attempt->map->target->arch->format;
    uint8_t data[FIRST_EXTENT];
    bool is_unasked;
    size_t size = page_cache_peek(attempt->map->control->memory,
                                  attempt->start - attempt->start % format.word_size, data,
                                  sizeof data, &is_unasked);
    struct cursor cursor = cursor_at((struct bytes){data, size}, 0, format);
    while (cursor_left(&cursor) > 0)
        remote_map_want(attempt->map, cursor_word(&cursor));
}

/* After a miss nothing is readable, so that no strategy can learn a rule from a guess. */
static bool read_stack(struct reader *reader, uint64_t address, void *out, size_t size) {
    struct attempt *attempt = CONTAINER_OF(reader, struct attempt, reader);
    if (attempt->reader.has_missed)
        return false;
    size_t count = page_cache_peek(attempt->map->control->memory, address, out, size,
                                   &attempt->reader.has_missed);
    attempt->reader.missed_address = address + count;
    return count == size;
}

static void walk(struct attempt *attempt, const struct walk_options *options, size_t *room) {
    const struct target *target = attempt->map->target;
    struct walk_subject subject = {target->arch, target->map, &attempt->reader};
    attempt->reader.has_missed = false;

    struct stack *stack = &attempt->thread->stack;
    walk_stack_within(&subject, options, &attempt->registers, stack, room);
    attempt->is_pending = attempt->reader.has_missed;
    if (attempt->is_pending) {
        *room += stack->count;
        stack_deinit(stack);
    }
}

/* Returns whether any walk needs another round. */
static bool run_round(struct remote_map *map, const struct walk_options *options,
                      struct attempt *attempts, size_t count) {
    if (!link_flush(&map->control->stub->link))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (attempts[i].is_pending)
            want_modules(&attempts[i]);
    }
    remote_map_seek(map);
    size_t room = WALK_MAX_TOTAL_FRAMES;
    for (size_t i = 0; i < count; i++)
        room -= MIN(room, attempts[i].thread->stack.count);
    for (size_t i = 0; i < count; i++) {
        if (attempts[i].is_pending)
            walk(&attempts[i], options, &room);
    }
    /* Only now, since a page that is asked for but not yet there reads as unmapped. */
    bool needs_more = false;
    for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        if (attempt->is_pending)
            ask_stack(attempt, attempt->reader.missed_address,
                      MIN(attempt->size * GROWTH, MAX_READ_AHEAD));
        needs_more |= attempt->is_pending;
    }
    return needs_more;
}

static void run_rounds(struct remote_map *map, const struct walk_options *options,
                       struct attempt *attempts, size_t count, const atomic_bool *is_unwanted) {
    for (size_t round = 0; round < MAX_ROUNDS && !*is_unwanted; round++) {
        if (!run_round(map, options, attempts, count))
            break;
    }
    link_flush(&map->control->stub->link);
}

/* A return address in unknown code is taken for damage, and a fallback may step over it and still
 * reach the outermost frame. */
static bool may_have_met_unknown_code(const struct stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->mapping || frame->method == METHOD_ANALYSIS ||
            frame->method == METHOD_FRAME_CHAIN || frame->method == METHOD_SCAN)
            return true;
    }
    return stack->end == END_UNREADABLE || stack->end == END_CYCLE || stack->end == END_NO_RULE;
}

/* Returns whether any stack is to be walked again, with the code in the maps file known. */
static bool prepare_second_walks(struct remote_map *map, struct attempt *attempts, size_t count) {
    bool is_needed = false;
    for (size_t i = 0; i < count && !is_needed; i++)
        is_needed = may_have_met_unknown_code(&attempts[i].thread->stack);
    if (!is_needed || !remote_map_widen(map))
        return false;
    address_map_expire(map->target->map);
    address_map_load(map->target->map);
    for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        if (!may_have_met_unknown_code(&attempt->thread->stack))
            continue;
        stack_deinit(&attempt->thread->stack);
        attempt->is_pending = true;
    }
    return true;
}

static void finish(const struct attempt *attempt, GHashTable *extents) {
    struct thread *thread = attempt->thread;
    struct stack *stack = &thread->stack;
    if (attempt->is_pending || !attempt->has_registers) {
        stack->end = END_UNAVAILABLE;
        thread->message = g_strdup(attempt->is_pending ? "its stack takes too many reads"
                                                       : "the stub did not give its registers");
        return;
    }
    uint64_t extent = stack->count ? stack->frames[stack->count - 1].sp - stack->frames[0].sp : 0;
    if (extent > FIRST_EXTENT / 2 && extent < (uint64_t)GROWTH * MAX_READ_AHEAD)
        // NOLINTNEXTLINE(performance-no-int-to-ptr): GLib's way to store a number.
        g_hash_table_insert(extents, GINT_TO_POINTER(thread->tid), GSIZE_TO_POINTER(extent));
}

void remote_capture(struct remote_map *map, const struct walk_options *options, GArray *threads,
                    GHashTable *extents, const atomic_bool *is_unwanted) {
    struct link *link = &map->control->stub->link;
    size_t count = threads->len;
    g_autofree struct attempt *attempts = g_new(struct attempt, count);
    for (size_t i = 0; i < count; i++) {
        attempts[i] =
            (struct attempt){{read_stack}, map, &g_array_index(threads, struct thread, i)};
        ask_registers(&attempts[i]);
    }
    remote_map_update(map);
    link_flush(link);
    address_map_load(map->target->map);
    for (size_t i = 0; i < count; i++)
        begin(&attempts[i], extents);
    run_rounds(map, options, attempts, count, is_unwanted);
    if (!*is_unwanted && prepare_second_walks(map, attempts, count))
        run_rounds(map, options, attempts, count, is_unwanted);
    g_hash_table_remove_all(extents);
    for (size_t i = 0; i < count; i++)
        finish(&attempts[i], extents);
}
