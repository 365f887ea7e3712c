#include "unwind/analysis/explorer.h"

#include "unwind/analysis/callee.h"

enum {
    MAX_PADDING = 64,
    MAX_PIECE_LENGTH = 48,
};

/* The queue is a binary heap, lowest rank first. */
static struct path *queued(const struct explorer *explorer, size_t index) {
    return explorer->queue->pdata[index];
}

static void enqueue(struct explorer *explorer, struct path *path, unsigned added_doubt) {
    path->doubt += added_doubt;
    /* Compilers put the unlikely blocks last, and cold parts elsewhere, which counts as later. */
    uint64_t distance = (uint32_t)(path->address - explorer->start);
    uint64_t class =
        explorer->options.maps_function ? added_doubt >= DOUBT_PADDED_CALL : path->doubt;
    path->rank = class << 32 | distance;
    g_ptr_array_add(explorer->queue, path);
    size_t index = explorer->queue->len - 1;
    for (; index > 0 && queued(explorer, (index - 1) / 2)->rank > path->rank;
         index = (index - 1) / 2)
        explorer->queue->pdata[index] = queued(explorer, (index - 1) / 2);
    explorer->queue->pdata[index] = path;
}

static struct path *dequeue(struct explorer *explorer) {
    if (explorer->queue->len == 0)
        return NULL;
    struct path *first = g_ptr_array_steal_index_fast(explorer->queue, 0);
    size_t count = explorer->queue->len;
    for (size_t index = 0, child; (child = 2 * index + 1) < count; index = child) {
        child +=
            child + 1 < count && queued(explorer, child + 1)->rank < queued(explorer, child)->rank;
        struct path *parent = queued(explorer, index);
        if (parent->rank <= queued(explorer, child)->rank)
            break;
        explorer->queue->pdata[index] = queued(explorer, child);
        explorer->queue->pdata[child] = parent;
    }
    return first;
}

void explorer_init(struct explorer *explorer, const struct code *code, uint64_t address,
                   struct explorer_options options) {
    *explorer =
        (struct explorer){code, options, address, .queue = g_ptr_array_new_with_free_func(g_free)};
    struct path *path = g_new0(struct path, 1);
    path->address = address;
    machine_init(&path->machine, code->arch);
    enqueue(explorer, path, 0);
}

void explorer_deinit(struct explorer *explorer) {
    g_free(explorer->path);
    g_ptr_array_unref(explorer->queue);
    address_table_deinit(&explorer->visited);
}

/* Never zero, so that it can be a table's value. */
static void *depth_mark(const struct path *path) {
    struct value sp = machine_sp(&path->machine);
    return GSIZE_TO_POINTER(((size_t)sp.offset * 8 + sp.kind) * 2 + 1);
}

static bool was_visited(struct explorer *explorer, const struct path *path, uint64_t address) {
    void *mark = address_table_get(&explorer->visited, address);
    explorer->has_sp_conflict |= mark && mark != depth_mark(path);
    return mark != NULL;
}

static uint64_t skip_padding(const struct code *code, uint64_t address) {
    struct instruction instruction;
    for (uint64_t limit = address + MAX_PADDING;
         address < limit && code_decode(code, address, &instruction) && instruction.is_padding;)
        address += instruction.size;
    return address;
}

static void note_aligned_call(struct path *path) {
    struct value sp = machine_sp(&path->machine);
    path->last_call_sp = sp;
    if (!values_related(path->highest_call_sp, sp) || path->highest_call_sp.offset < sp.offset)
        path->highest_call_sp = sp;
}

/* Looking into a callee is costly, so a path waits at a call until nothing better is left. */
static void pass_call(struct explorer *explorer, struct path *path) {
    struct instruction call;
    code_decode(explorer->code, path->address, &call);
    struct callee callee = explorer->options.ignores_callees ? callee_glance(explorer->code, &call)
                                                             : callee_study(explorer->code, &call);
    if (callee.outcome == CALLEE_NEVER_RETURNS) {
        g_free(path);
        return;
    }
    bool is_known = callee.outcome == CALLEE_RETURNS;
    if (!callee.is_self_contained || arch_has_link_register(explorer->code->arch))
        note_aligned_call(path);
    machine_return_from_call(&path->machine, callee.popped_size);
    path->is_at_call = false;
    path->address += call.size;
    /* Unoptimized code has stray one-byte nops, which align nothing. */
    uint64_t next = skip_padding(explorer->code, path->address);
    bool is_padded = next != path->address && code_in_mode(explorer->code, next, 0) % 8 == 0;
    enqueue(explorer, path,
            (is_known ? 0 : DOUBT_UNKNOWN_CALL - DOUBT_KNOWN_CALL) + is_padded * DOUBT_PADDED_CALL);
}

static void fork_path(struct explorer *explorer, const struct path *path, uint64_t address) {
    if (was_visited(explorer, path, address))
        return;
    struct path *other = g_memdup2(path, sizeof *path);
    other->address = address;
    enqueue(explorer, other, 0);
}

static void branch(struct explorer *explorer, struct path *path) {
    const struct instruction *instruction = &explorer->instruction;
    fork_path(explorer, path, instruction->target);
    if (instruction->ends_probe_loop)
        machine_move_sp_to(&path->machine, instruction->probe_limit_slot);
}

static void run_shared_piece(const struct code *code, struct machine *machine, uint64_t address) {
    struct instruction next;
    for (int count = 0; count < MAX_PIECE_LENGTH && code_decode(code, address, &next); count++) {
        if (next.flow != FLOW_NEXT && !(next.flow == FLOW_JUMP && next.target))
            return;
        machine_run(machine, &next);
        address = next.flow == FLOW_JUMP ? next.target : address + next.size;
    }
}

/* Runs the current instruction. Returns the path if it goes straight on. */
static struct path *run(struct explorer *explorer, struct path *path) {
    const struct instruction *instruction = &explorer->instruction;
    if (instruction->skip_target)
        fork_path(explorer, path, instruction->skip_target);
    machine_run(&path->machine, instruction);
    if (instruction->runs_in_frame)
        run_shared_piece(explorer->code, &path->machine, instruction->target);
    if (instruction->flow == FLOW_CALL && !instruction->is_helper_call) {
        path->is_at_call = true;
        enqueue(explorer, path, DOUBT_KNOWN_CALL);
        return NULL;
    }
    path->address += instruction->size;
    if (instruction->flow == FLOW_BRANCH)
        branch(explorer, path);
    if (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH ||
        instruction->flow == FLOW_CALL)
        return path;
    if (instruction->flow == FLOW_JUMP && instruction->target_kind == TARGET_DIRECT) {
        path->address = instruction->target;
        enqueue(explorer, path, 0);
    } else if (is_computed_jump(instruction) && !explorer->options.maps_function) {
        /* What follows is either one of its cases, or the next function. In both, the return
         * address is where it is now. */
        path->address = skip_padding(explorer->code, path->address);
        enqueue(explorer, path, DOUBT_GUESS);
    } else {
        g_free(path);
    }
    return NULL;
}

bool explorer_next(struct explorer *explorer) {
    struct path *path = g_steal_pointer(&explorer->path);
    if (path && explorer->is_path_dropped)
        g_clear_pointer(&path, g_free);
    else if (path)
        path = run(explorer, path);
    explorer->is_path_dropped = false;
    while (path || (path = dequeue(explorer))) {
        if (path->is_at_call) {
            pass_call(explorer, g_steal_pointer(&path));
        } else if (was_visited(explorer, path, path->address) ||
                   !code_decode(explorer->code, path->address, &explorer->instruction)) {
            g_clear_pointer(&path, g_free);
        } else {
            explorer->path = path;
            address_table_put(&explorer->visited, path->address, depth_mark(path));
            explorer->is_out_of_budget =
                explorer->visited.count > explorer->options.max_instructions;
            return !explorer->is_out_of_budget;
        }
    }
    return false;
}

/* Whether the straight run of code before an address takes a frame down. Popping the arguments that
 * the same run pushed does not count. */
static bool follows_epilogue(const struct code *code, uint64_t end) {
    const struct arch *arch = code->arch;
    int64_t rise = 0;
    bool has_restored = false;
    struct instruction instruction;
    for (uint64_t address = code_before(code, end, CODE_RUN_UP); address < end;
         address += instruction.size) {
        code_decode_or_skip(code, address, &instruction);
        has_restored &= instruction.flow == FLOW_NEXT;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_CALL) {
            rise = 0;
            continue;
        }
        for (const struct effect *effect = instruction.effects;
             effect < instruction.effects + instruction.effect_count; effect++) {
            if (effect->kind != EFFECT_SET || effect->slot != arch->sp_slot ||
                effect->index_scale < 0)
                continue;
            rise += effect->offset;
            const struct effect *first = instruction.effects;
            has_restored =
                effect->base != arch->sp_slot || effect->index_scale > 0 ||
                (has_restored && effect->offset > 0) ||
                (first->kind == EFFECT_LOAD && (arch->preserved_slots & SLOT_BIT(first->slot)));
        }
    }
    return has_restored || rise > 0;
}

bool explorer_is_at_exit(const struct explorer *explorer, struct machine *at_exit) {
    const struct instruction *instruction = &explorer->instruction;
    bool is_tail_call = instruction->flow == FLOW_JUMP &&
                        (instruction->target_kind == TARGET_SLOT ||
                         (instruction->target_kind == TARGET_COMPUTED &&
                          follows_epilogue(explorer->code, instruction->address)));
    if (instruction->flow != FLOW_RETURN && !is_tail_call)
        return false;
    *at_exit = explorer->path->machine;
    machine_run(at_exit, instruction);
    return true;
}

bool path_has_overrun(const struct path *path, struct value exit_sp) {
    return values_related(exit_sp, path->highest_call_sp) &&
           exit_sp.offset <= path->highest_call_sp.offset;
}
