#include "unwind/analysis/entry_test.h"

#include "unwind/analysis/callee.h"
#include "unwind/analysis/explorer.h"

enum {
    RUN_UP = 96, /* Decoding that starts inside an instruction is back in step well within this. */
    MAX_TEST_INSTRUCTIONS = 300,
};

const struct block_heads *block_heads_of(const struct code *code, uint64_t chunk) {
    const struct block_heads *known = code_recall(code, NOTE_BLOCK_HEADS, chunk);
    if (known)
        return known;
    struct block_heads found;
    found.count = 0;
    enum flow last_flow = FLOW_NEXT;
    struct instruction instruction;
    for (uint64_t address = chunk - MIN(chunk, RUN_UP); address < chunk + HEADS_CHUNK_SIZE;
         address += instruction.size) {
        if (!code_decode(code, address, &instruction))
            instruction = (struct instruction){.size = 1, .flow = FLOW_TRAP, .is_padding = true};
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

static bool has_changed_preserved_register(const struct machine *machine) {
    for (int slot = 0; slot < machine->arch->register_count; slot++) {
        if ((machine->arch->preserved_slots & SLOT_BIT(slot)) &&
            machine->saves[slot].address.kind == VALUE_UNKNOWN &&
            !values_equal(machine->registers[slot], value_initial(slot)))
            return true;
    }
    return false;
}

/* Whether a function that started where the machine did could be in this state. */
static bool is_lawful(const struct machine *machine) {
    struct value sp = machine_sp(machine);
    if (!values_related(sp, value_initial(machine->arch->sp_slot)))
        return sp.kind == VALUE_DYNAMIC;
    /* A function that never returns need not save registers, but it does align the stack. */
    return sp.offset < 0 || (sp.offset == 0 && !has_changed_preserved_register(machine));
}

static enum entry_verdict test(const struct code *code, uint64_t address) {
    const struct call_convention *calls = &code->arch->calls;
    struct value entry_sp = value_initial(code->arch->sp_slot);
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, code, address, (struct explorer_options){MAX_TEST_INSTRUCTIONS});
    bool has_frame = false;
    bool has_aligned_call = false;
    while (explorer_next(&explorer) && explorer.path->doubt < DOUBT_PADDED_CALL) {
        const struct instruction *instruction = &explorer.instruction;
        struct value sp = machine_sp(&explorer.path->machine);
        struct machine at_exit;
        if (!is_lawful(&explorer.path->machine))
            return ENTRY_REFUTED;
        has_frame |= !values_equal(sp, entry_sp);
        if (explorer_is_at_exit(&explorer, &at_exit)) {
            if (values_equal(machine_sp(&at_exit), entry_sp))
                return has_frame ? ENTRY_FRAMED : ENTRY_FRAMELESS;
            if (!is_computed_jump(instruction) &&
                !path_has_overrun(explorer.path, machine_sp(&at_exit)))
                return ENTRY_REFUTED;
        } else if (instruction->flow == FLOW_CALL && !instruction->is_helper_call) {
            /* gcc leaves the stack unaligned for a callee that it can see does not care. */
            bool is_aligned = sp.kind == VALUE_DYNAMIC ||
                              (sp.offset - calls->return_address_size) % calls->alignment == 0;
            if (!is_aligned && !has_aligned_call &&
                callee_study(code, instruction).outcome != CALLEE_RETURNS)
                return ENTRY_REFUTED;
            has_aligned_call |= is_aligned;
        }
    }
    return has_aligned_call ? ENTRY_FRAMED : ENTRY_POSSIBLE;
}

enum entry_verdict entry_verdict_of(const struct code *code, uint64_t address) {
    const enum entry_verdict *known = code_recall(code, NOTE_ENTRY, address);
    if (known)
        return *known;
    enum entry_verdict verdict = test(code, address);
    code_remember(code, NOTE_ENTRY, address, &verdict, sizeof verdict);
    return verdict;
}
