#include "unwind/analysis/callee.h"

#include "unwind/analysis/explorer.h"

enum {
    MAX_CALLEE_INSTRUCTIONS = 2000,
    MAX_AFTER_RETURN = 150, /* How far to look for a call out, once it is known to return. */
    MAX_LOOK_AHEAD = 96,
};

/* Where a call leads. */
struct destination {
    uint64_t address; /* In the same code, or 0. */
    bool never_returns;
};

static bool is_known_not_to_return(const char *name) {
    static const char *const patterns[] = {
        "abort",
        "exit",
        "_exit",
        "_Exit",
        "quick_exit",
        "thrd_exit",
        "pthread_exit",
        "err",
        "errx",
        "verr",
        "verrx",
        "longjmp",
        "_longjmp",
        "siglongjmp",
        "__longjmp_chk",
        "__assert",
        "__assert_fail",
        "__assert_perror_fail",
        "__stack_chk_fail",
        "__chk_fail",
        "__fortify_fail",
        "__libc_fatal",
        "__libc_start_main",
        "__pthread_unwind_next",
        "_Unwind_Resume",
        "__cxa_throw",
        "__cxa_rethrow",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_throw_bad_array_new_length",
        "__cxa_call_unexpected",
        "__cxa_pure_virtual",
        "_ZSt9terminatev",
        "_ZSt??__throw_*",
        "_ZNSt3__1??__throw_*",
        "_ZSt17rethrow_exception*",
        "_ZSt21__glibcxx_assert_fail*",
        "__gnat_rcheck_*",
        "__gnat_raise_exception",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        if (patterns[i][0] == name[0] && g_pattern_match_simple(patterns[i], name))
            return true;
    }
    return false;
}

static struct destination find_destination(const struct code *code,
                                           const struct instruction *call) {
    const struct elf_image *image = code_image(code);
    struct plt_target import;
    bool is_import =
        image && (call->target_kind == TARGET_DIRECT
                      ? plt_find_target(image, code->arch->decode_plt, call->target, &import)
                      : plt_find_slot_target(image, call->target, &import));
    if (!is_import)
        return (struct destination){.address =
                                        call->target_kind == TARGET_DIRECT ? call->target : 0};
    return (struct destination){import.name ? import.definition_address : import.resolver_address,
                                import.name && is_known_not_to_return(import.name)};
}

static struct destination destination_of(const struct code *code, const struct instruction *call) {
    if (call->target_kind == TARGET_COMPUTED || call->target == 0)
        return (struct destination){0};
    const struct destination *known = code_recall(code, NOTE_DESTINATION, call->target);
    if (known)
        return *known;
    struct destination found = find_destination(code, call);
    code_remember(code, NOTE_DESTINATION, call->target, &found, sizeof found);
    return found;
}

/* sp is aligned at this call and at the next one, or at the return. If the code between the two
 * comes up short, the callee has made up the difference. */
static int infer_hidden_pop(const struct code *code, const struct instruction *call) {
    const struct call_convention *calls = &code->arch->calls;
    struct machine machine;
    machine_init(&machine, code->arch);
    struct instruction next = *call;
    for (int count = 0; count < MAX_LOOK_AHEAD; count++) {
        bool is_jump = next.flow == FLOW_JUMP && next.target_kind == TARGET_DIRECT;
        if (!code_decode(code, is_jump ? next.target : next.address + next.size, &next) ||
            next.flow == FLOW_TRAP || (next.flow == FLOW_JUMP && next.target_kind != TARGET_DIRECT))
            return 0;
        struct value sp = machine_sp(&machine);
        if (next.flow == FLOW_RETURN || (next.flow == FLOW_CALL && !next.is_helper_call)) {
            int64_t aligned =
                sp.offset + (next.flow == FLOW_RETURN ? calls->return_address_size : 0);
            bool is_short = values_related(sp, value_initial(code->arch->sp_slot)) &&
                            (aligned + calls->hidden_pop) % calls->alignment == 0;
            return is_short ? calls->hidden_pop : 0;
        }
        machine_run(&machine, &next);
    }
    return 0;
}

static int hidden_pop(const struct code *code, const struct instruction *call) {
    if (code->arch->calls.hidden_pop == 0)
        return 0;
    const int *known = code_recall(code, NOTE_HIDDEN_POP, call->address);
    if (known)
        return *known;
    int size = infer_hidden_pop(code, call);
    code_remember(code, NOTE_HIDDEN_POP, call->address, &size, sizeof size);
    return size;
}

struct callee callee_glance(const struct code *code, const struct instruction *call) {
    if (destination_of(code, call).never_returns)
        return (struct callee){CALLEE_NEVER_RETURNS};
    return (struct callee){CALLEE_UNKNOWN, hidden_pop(code, call)};
}

static bool calls_out(const struct code *code, const struct instruction *instruction) {
    return instruction->flow == FLOW_CALL && !instruction->is_helper_call &&
           (instruction->target_kind != TARGET_DIRECT ||
            destination_of(code, instruction).address != instruction->target);
}

/* Its own calls are all taken to return. A path that should have ended at one gives itself away, by
 * reaching some other function's exit with the wrong amount on the stack. */
static bool is_own_exit(const struct path *path, const struct machine *at_exit) {
    struct value sp = machine_sp(at_exit);
    const struct arch *arch = path->machine.arch;
    if (arch_has_link_register(arch))
        return at_exit->registers[arch->calls.link_slot].kind != VALUE_UNKNOWN &&
               !path_has_overrun(path, sp) &&
               (sp.kind != VALUE_INITIAL || values_equal(sp, value_initial(arch->sp_slot)));
    if (!values_related(sp, value_initial(arch->sp_slot)))
        return sp.kind == VALUE_DYNAMIC && !path_has_overrun(path, sp);
    return sp.offset == 0 ||
           !(path_has_overrun(path, sp) || sp.offset % arch->calls.alignment == 0);
}

static struct callee explore_callee(const struct code *code, uint64_t address) {
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, code, address,
                  (struct explorer_options){MAX_CALLEE_INSTRUCTIONS, .ignores_callees = true});
    struct value entry_sp = value_initial(code->arch->sp_slot);
    struct callee callee = {CALLEE_NEVER_RETURNS};
    bool has_called_out = false;
    while (explorer_next(&explorer)) {
        const struct instruction *instruction = &explorer.instruction;
        struct value sp = machine_sp(&explorer.path->machine);
        struct machine at_exit;
        bool is_exit = explorer_is_at_exit(&explorer, &at_exit);
        has_called_out |= calls_out(code, instruction);
        if (callee.outcome == CALLEE_RETURNS) {
            if (has_called_out || explorer.visited.count > MAX_AFTER_RETURN)
                break;
        } else if (instruction->flow == FLOW_RETURN &&
                   values_equal(machine_sp(&at_exit), entry_sp)) {
            callee = (struct callee){CALLEE_RETURNS, instruction->popped_size};
        } else if (is_exit ? is_own_exit(explorer.path, &at_exit)
                           : is_computed_jump(instruction) &&
                                 explorer.path->doubt < DOUBT_PADDED_CALL) {
            callee.outcome = CALLEE_UNKNOWN;
        }
        /* What follows a jump from a function with no frame may well be another function. */
        explorer.is_path_dropped = is_computed_jump(instruction) && values_equal(sp, entry_sp);
    }
    if (explorer.is_out_of_budget && callee.outcome == CALLEE_NEVER_RETURNS)
        callee.outcome = CALLEE_UNKNOWN;
    callee.is_self_contained = callee.outcome == CALLEE_RETURNS && !has_called_out;
    return callee;
}

struct callee callee_study(const struct code *code, const struct instruction *call) {
    struct destination destination = destination_of(code, call);
    if (destination.never_returns || code_view(code, destination.address).size == 0 ||
        !destination.address)
        return callee_glance(code, call);
    const struct callee *known = code_recall(code, NOTE_CALLEE, destination.address);
    if (!known) {
        struct callee found = explore_callee(code, destination.address);
        known = code_remember(code, NOTE_CALLEE, destination.address, &found, sizeof found);
    }
    return known->outcome == CALLEE_UNKNOWN ? callee_glance(code, call) : *known;
}
