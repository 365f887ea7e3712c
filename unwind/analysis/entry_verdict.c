#include "unwind/analysis/entry_verdict.h"

#include "unwind/analysis/callee.h"
#include "unwind/analysis/explorer.h"

enum {
    MAX_TEST_INSTRUCTIONS = 300,
};

const struct block_heads *block_heads_of(const struct code *code, uint64_t chunk) {
    const struct block_heads *known = code_recall(code, NOTE_BLOCK_HEADS, chunk);
    if (known)
        return known;
    struct block_heads found;
    found.count = 0;
    const struct elf_image *image = code_image(code);
    enum flow last_flow = FLOW_NEXT;
    struct instruction instruction;
    for (uint64_t address = chunk - MIN(chunk, CODE_RUN_UP); address < chunk + HEADS_CHUNK_SIZE;
         address += instruction.size) {
        code_decode_or_skip(code, address, &instruction);
        /* The filler between two sections need not decode in step with what follows. */
        if (last_flow == FLOW_TRAP && image && !elf_image_is_code(image, address))
            instruction = (struct instruction){.size = 1, .is_padding = true};
        if (instruction.is_padding) {
            last_flow = instruction.flow == FLOW_TRAP ? FLOW_TRAP : last_flow;
            continue;
        }
        if (last_flow != FLOW_NEXT && last_flow != FLOW_BRANCH && address >= chunk)
            found.heads[found.count++] =
                (struct block_head){address - chunk, last_flow == FLOW_CALL};
        last_flow = instruction.is_helper_call ? FLOW_NEXT : instruction.flow;
    }
    return code_remember(code, NOTE_BLOCK_HEADS, chunk, &found,
                         offsetof(struct block_heads, heads) + found.count * sizeof *found.heads);
}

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

/* Whether a function that started where the machine did could be in this state. */
static bool is_lawful(const struct machine *machine) {
    struct value sp = machine_sp(machine);
    if (!values_related(sp, value_initial(machine->arch->sp_slot)))
        return sp.kind == VALUE_DYNAMIC ||
               (sp.kind == VALUE_LOADED && sp.slot == machine->arch->sp_slot && sp.detail < 0);
    /* A function that never returns need not save registers, but it does align the stack. */
    return sp.offset < 0 || (sp.offset == 0 && !has_changed_register(machine, false));
}

static bool is_aligned_for_call(const struct arch *arch, struct value sp) {
    return sp.kind == VALUE_DYNAMIC ||
           (sp.offset - arch->calls.return_address_size) % arch->calls.alignment == 0;
}

struct signs {
    bool has_frame;
    bool has_aligned_call;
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
        if (values_equal(machine_sp(&at_exit), entry_sp))
            return signs->has_frame ? ENTRY_FRAMED : ENTRY_FRAMELESS;
        bool may_be_no_exit =
            is_computed_jump(instruction) || path_has_overrun(explorer->path, machine_sp(&at_exit));
        return may_be_no_exit ? ENTRY_POSSIBLE : ENTRY_REFUTED;
    }
    if (instruction->flow != FLOW_CALL || instruction->is_helper_call)
        return ENTRY_POSSIBLE;
    signs->has_aligned_call |= is_aligned_for_call(code->arch, machine_sp(machine));
    return signs->has_aligned_call || callee_study(code, instruction).is_self_contained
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
    bool is_framed = signs.has_aligned_call || signs.has_prologue ||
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
