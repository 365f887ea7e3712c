#include "unwind/analysis/entry_verdict.h"

#include "unwind/analysis/callee.h"
#include "unwind/analysis/explorer.h"

enum {
    MAX_TEST_INSTRUCTIONS = 300,
};

/* Whether a preserved register has been changed: one that was saved first, or one that was not. */
static bool has_changed_register(const struct machine *machine, bool was_saved) {
    for (int slot = 0; slot < machine->arch->register_count; slot++) {
        if ((machine->arch->preserved_slots & SLOT_BIT(slot)) &&
            (machine->saves[slot].address.kind != VALUE_UNKNOWN) == was_saved &&
            !values_equal(machine->registers[slot], value_initial(slot)))
            return true;
    }
    return false;
}

/* Such code is a later part of a prologue, in a frame that is already there. */
static bool has_saved_above_frame(const struct machine *machine) {
    const struct arch *arch = machine->arch;
    for (uint64_t slots = arch->preserved_slots; slots; slots &= slots - 1) {
        struct value address = machine->saves[__builtin_ctzll(slots)].address;
        if (values_related(address, value_initial(arch->sp_slot)) && address.offset >= 0)
            return true;
    }
    return false;
}

/* Whether a function that started where the machine did could be in this state. */
static bool is_lawful(const struct machine *machine) {
    struct value sp = machine_sp(machine);
    if (arch_has_link_register(machine->arch) && !machine->arch->window.count &&
        has_saved_above_frame(machine))
        return false;
    if (!values_related(sp, value_initial(machine->arch->sp_slot)))
        return sp.kind == VALUE_DYNAMIC ||
               (sp.kind == VALUE_LOADED && sp.slot == machine->arch->sp_slot && sp.detail < 0);
    /* A function that never returns need not save registers, but it does align the stack. */
    return sp.offset < 0 || (sp.offset == 0 && !has_changed_register(machine, false));
}

/* A link register has to be saved, and where it is, a misaligned stack is too rare to tell much. */
static bool is_ready_for_call(const struct machine *machine) {
    const struct arch *arch = machine->arch;
    struct value sp = machine_sp(machine);
    if (arch_has_link_register(arch))
        return machine_has_kept_link(machine) && !values_equal(sp, value_initial(arch->sp_slot));
    return sp.kind == VALUE_DYNAMIC ||
           (sp.offset - arch->calls.return_address_size) % arch->calls.alignment == 0;
}

static bool returns_to_caller(const struct machine *at_exit) {
    const struct arch *arch = at_exit->arch;
    struct value link = at_exit->registers[arch->calls.link_slot];
    return values_equal(machine_sp(at_exit), value_initial(arch->sp_slot)) &&
           (!arch_has_link_register(arch) || link.kind == VALUE_INITIAL);
}

struct signs {
    bool has_frame;
    bool has_sound_call;
    bool has_prologue; /* It has saved a preserved register, and then used it. */
};

/* ENTRY_POSSIBLE unless the explorer's instruction settles the matter. */
static enum entry_verdict weigh(const struct explorer *explorer, struct signs *signs) {
    const struct code *code = explorer->code;
    const struct instruction *instruction = &explorer->instruction;
    const struct machine *machine = &explorer->path->machine;
    struct value entry_sp = value_initial(code->arch->sp_slot);
    if (!is_lawful(machine))
        return ENTRY_REFUTED;
    signs->has_frame |= !values_equal(machine_sp(machine), entry_sp);
    signs->has_prologue |= has_changed_register(machine, true);
    struct machine at_exit;
    if (explorer_is_at_exit(explorer, &at_exit)) {
        if (returns_to_caller(&at_exit))
            return signs->has_frame ? ENTRY_FRAMED : ENTRY_FRAMELESS;
        bool may_be_no_exit =
            is_computed_jump(instruction) || path_has_overrun(explorer->path, machine_sp(&at_exit));
        return may_be_no_exit ? ENTRY_POSSIBLE : ENTRY_REFUTED;
    }
    if (instruction->flow != FLOW_CALL || instruction->is_helper_call)
        return ENTRY_POSSIBLE;
    struct machine at_call = *machine;
    machine_run(&at_call, instruction);
    signs->has_sound_call |= is_ready_for_call(&at_call);
    return signs->has_sound_call || (!arch_has_link_register(code->arch) &&
                                     callee_study(code, instruction).is_self_contained)
               ? ENTRY_POSSIBLE
               : ENTRY_REFUTED;
}

static enum entry_verdict test(const struct code *code, uint64_t address) {
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, code, address, (struct explorer_options){MAX_TEST_INSTRUCTIONS});
    struct signs signs = {0};
    while (explorer_next(&explorer) && explorer.path->doubt < DOUBT_PADDED_CALL) {
        enum entry_verdict verdict = weigh(&explorer, &signs);
        if (verdict != ENTRY_POSSIBLE)
            return verdict;
    }
    bool is_framed = signs.has_sound_call || signs.has_prologue ||
                     (signs.has_frame && explorer.is_out_of_budget);
    return is_framed ? ENTRY_FRAMED : ENTRY_POSSIBLE;
}

enum entry_verdict entry_verdict_of(const struct code *code, uint64_t address) {
    const enum entry_verdict *known = code_recall(code, NOTE_ENTRY, address);
    if (known)
        return *known;
    enum entry_verdict verdict = test(code, address);
    code_remember(code, NOTE_ENTRY, address, &verdict, sizeof verdict);
    return verdict;
}
