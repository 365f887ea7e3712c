/* Runs a program one instruction at a time, from the loader's first, and walks its stack at each.
 * The truth is a shadow stack, kept by watching calls push and signals arrive.
 *
 *   single_step PROGRAM [ARGUMENT...]
 *
 * The program looks for its libraries in the current directory first.
 * Prints a line for each place where a walk went wrong, and then the counts as JSON. */
#include "targets/process/process.h"
#include "targets/process/stack_window.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONGEST_CALL = 8
};

/* A frame that is waiting to be returned to. */
struct shadow {
    uint64_t pc;
    uint64_t sp; /* It is gone once sp is back up to this. */
    struct registers registers;
};

struct run {
    int pid;
    struct target *target;
    const struct arch *arch;
    GArray *shadows;
    GHashTable *reported;
    uint64_t steps;
    uint64_t wrong_stacks;
    uint64_t wrong_registers;
    uint64_t in_vdso;
    uint64_t methods[METHOD_COUNT];
};

static struct registers read_registers(struct run *run) {
    uint64_t words[64];
    struct iovec prstatus = {words, sizeof words};
    ptrace(PTRACE_GETREGSET, run->pid, (long)NT_PRSTATUS, &prstatus);
    run->arch = arch_for_prstatus(prstatus.iov_len);
    struct registers registers;
    arch_read_prstatus(run->arch, (struct bytes){(uint8_t *)words, prstatus.iov_len}, &registers);
    return registers;
}

/* A retpoline's call is never returned from, and pushes the address of: pause; lfence */
static bool is_retpoline_trap(const struct run *run, uint64_t address) {
    static const uint8_t trap[] = {0xf3, 0x90, 0x0f, 0xae, 0xe8};
    uint8_t code[sizeof trap] = {0};
    process_memory_read(run->pid, address, code, sizeof code);
    return memcmp(code, trap, sizeof trap) == 0;
}

static void update_shadows(struct run *run, const struct registers *before,
                           const struct registers *after, bool has_entered_handler) {
    size_t word = run->arch->format.word_size;
    uint64_t old_pc = before->values[run->arch->pc_slot];
    uint64_t old_sp = before->values[run->arch->sp_slot];
    uint64_t sp = after->values[run->arch->sp_slot];
    uint64_t top = 0;
    process_memory_read(run->pid, sp, &top, word);
    while (run->shadows->len &&
           g_array_index(run->shadows, struct shadow, run->shadows->len - 1).sp <= sp)
        g_array_set_size(run->shadows, run->shadows->len - 1);
    bool has_called = sp == old_sp - word && top - old_pc <= LONGEST_CALL &&
                      after->values[run->arch->pc_slot] - old_pc > LONGEST_CALL &&
                      !is_retpoline_trap(run, top);
    if (has_entered_handler)
        g_array_append_vals(run->shadows, &(struct shadow){old_pc, old_sp, *before}, 1);
    if (has_entered_handler || has_called)
        g_array_append_vals(
            run->shadows,
            &(struct shadow){top, sp + word, has_called ? *before : (struct registers){0}}, 1);
}

static void report(struct run *run, const struct stack *stack, size_t index, const char *what) {
    if (!g_hash_table_add(run->reported, GSIZE_TO_POINTER(stack->frames[index - 1].pc)))
        return;
    printf("%s above", what);
    for (const struct frame *frame = stack->frames + index;
         frame-- > stack->frames && frame->mapping;)
        printf(" %s+0x%" PRIx64, frame->mapping->module_name,
               frame->pc - frame->mapping->load_bias);
    putchar('\n');
}

/* A pc thunk overwrites a preserved register on purpose: mov reg, [esp]; ret */
static bool is_in_thunk(const struct run *run, uint64_t pc) {
    static const uint8_t thunk_end[] = {0x24, 0xc3};
    uint8_t code[5] = {0};
    process_memory_read(run->pid, pc - 1, code, sizeof code);
    return memcmp(code, thunk_end, 2) == 0 || memcmp(code + 3, thunk_end, 2) == 0;
}

static void compare(struct run *run, const struct stack *stack) {
    size_t count = run->shadows->len + 1;
    bool is_by_analysis = true;
    for (size_t i = 1; i < MAX(count, stack->count); i++) {
        const struct shadow *shadow =
            i < count ? &g_array_index(run->shadows, struct shadow, count - 1 - i) : NULL;
        if (!shadow || i == stack->count || stack->frames[i].pc != shadow->pc ||
            stack->frames[i].follows_gap) {
            run->wrong_stacks++;
            report(run, stack, i, "wrong frame");
            return;
        }
        run->methods[stack->frames[i].method]++;
        /* Some assembly in glibc has wrong CFI for registers, which is no fault of ours. */
        is_by_analysis &= stack->frames[i].method != METHOD_CFI;
        uint64_t both = is_by_analysis * stack->registers[i].known & shadow->registers.known &
                        run->arch->preserved_slots;
        for (int slot = 0; slot < run->arch->register_count; slot++) {
            if ((both & SLOT_BIT(slot)) &&
                stack->registers[i].values[slot] != shadow->registers.values[slot] &&
                !is_in_thunk(run, stack->frames[0].pc)) {
                run->wrong_registers++;
                report(run, stack, i, run->arch->registers[slot].name);
                return;
            }
        }
    }
    if (stack->end != END_OUTERMOST) {
        run->wrong_stacks++;
        report(run, stack, count, "no clean end");
    }
}

static void check(struct run *run, const struct registers *registers) {
    uint8_t buffer[16 << 10];
    struct stack_window window;
    stack_window_init(&window, 0, buffer, sizeof buffer);
    window.live_tid = run->pid;
    struct stack stack = {0};
    walk_stack(&(struct walk_subject){run->arch, run->target->map, &window.reader},
               &(struct walk_options){WALK_MAX_FRAMES, ALL_METHODS, .keeps_registers = true},
               registers, &stack);
    compare(run, &stack);
    run->steps++;
    run->in_vdso +=
        stack.frames[0].mapping && g_strcmp0(stack.frames[0].mapping->module_name, "[vdso]") == 0;
    stack_deinit(&stack);
}

static int step_to_end(struct run *run) {
    struct registers registers = read_registers(run);
    for (int status, signal_number = 0;;) {
        check(run, &registers);
        ptrace(PTRACE_SINGLESTEP, run->pid, NULL, (long)signal_number);
        if (waitpid(run->pid, &status, 0) < 0 || !WIFSTOPPED(status))
            return status;
        struct registers before = registers;
        registers = read_registers(run);
        update_shadows(run, &before, &registers, signal_number != 0);
        signal_number = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
        /* Only a system call can have changed the map, and every one is two bytes long. */
        if (registers.values[run->arch->pc_slot] - before.values[run->arch->pc_slot] == 2)
            address_map_finish_request(run->target->map);
    }
}

int main(int argument_count, char **arguments) {
    struct run run = {.pid = argument_count > 1 ? fork() : -1};
    if (run.pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execve(arguments[1], arguments + 1, (char *[]){"LD_LIBRARY_PATH=.", NULL});
        _exit(EXIT_FAILURE);
    }
    struct module_cache *cache = module_cache_create(MODULE_CACHE_DEFAULT_LIMIT, arch_decode_plt);
    struct error error = {.message = "usage: single_step PROGRAM [ARGUMENT...]"};
    if (run.pid < 0 || waitpid(run.pid, NULL, 0) < 0 ||
        !(run.target =
              process_target_create(run.pid, &(struct target_options){.cache = cache}, &error))) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    ptrace(PTRACE_SETOPTIONS, run.pid, NULL, (long)PTRACE_O_EXITKILL);
    run.shadows = g_array_new(false, false, sizeof(struct shadow));
    run.reported = g_hash_table_new(NULL, NULL);
    int status = step_to_end(&run);
    printf("{\"status\": %d, \"steps\": %" PRIu64 ", \"wrongStacks\": %" PRIu64
           ", \"wrongRegisters\": %" PRIu64 ", \"inVdso\": %" PRIu64 ", \"signal\": %" PRIu64
           ", \"cfi\": %" PRIu64 ", \"analysis\": %" PRIu64 ", \"scan\": %" PRIu64 "}\n",
           status, run.steps, run.wrong_stacks, run.wrong_registers, run.in_vdso,
           run.methods[METHOD_SIGNAL], run.methods[METHOD_CFI], run.methods[METHOD_ANALYSIS],
           run.methods[METHOD_SCAN]);
    g_array_unref(run.shadows);
    g_hash_table_unref(run.reported);
    target_destroy(run.target);
    module_cache_destroy(cache);
    return EXIT_SUCCESS;
}
