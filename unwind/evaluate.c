#include "cfi/expression.h"
#include "unwind/strategy.h"

struct evaluation {
    struct cfi_frame frame;
    const struct arch *arch;
    const struct registers *registers;
};

static bool read_register(const struct cfi_frame *frame, uint64_t column, uint64_t *value) {
    const struct evaluation *evaluation = (const struct evaluation *)frame;
    return registers_get(evaluation->registers, arch_slot(evaluation->arch, column), value);
}

static struct cfi_result load(const struct cfi_frame *frame, struct cfi_result address) {
    uint64_t value;
    if (address.outcome != CFI_OK)
        return address;
    if (!reader_word(frame->memory, address.value, frame->format, &value))
        return (struct cfi_result){CFI_UNREADABLE, address.value};
    return (struct cfi_result){CFI_OK, value};
}

static struct cfi_result sum(const struct cfi_frame *frame, uint64_t base, int64_t offset) {
    return (struct cfi_result){CFI_OK, word_wrap(frame->format, base + (uint64_t)offset)};
}

static struct cfi_result register_plus(const struct cfi_frame *frame, uint16_t column,
                                       int64_t offset) {
    uint64_t base;
    if (!read_register(frame, column, &base))
        return (struct cfi_result){CFI_UNKNOWN_REGISTER, column};
    return sum(frame, base, offset);
}

/* `cfa` is NULL for the CFA's own rule. */
static inline struct cfi_result evaluate(const struct cfi_frame *frame, const struct cfi_rule *rule,
                                         const uint64_t *cfa) {
    static const struct cfi_result malformed = {CFI_MALFORMED, 0};
    switch (rule->kind) {
    case CFI_AT_CFA:
        return cfa ? load(frame, sum(frame, *cfa, rule->offset)) : malformed;
    case CFI_CFA_PLUS:
        return cfa ? sum(frame, *cfa, rule->offset) : malformed;
    case CFI_SAME_VALUE:
        return register_plus(frame, rule->column, 0);
    case CFI_REGISTER_PLUS:
        return register_plus(frame, rule->base, rule->offset);
    case CFI_AT_REGISTER: {
        struct cfi_result word = load(frame, register_plus(frame, rule->base, rule->offset));
        return word.outcome == CFI_OK ? sum(frame, word.value, rule->addend) : word;
    }
    case CFI_AT_EXPRESSION:
        return load(frame, cfi_evaluate(rule->expression, frame, cfa));
    case CFI_VALUE_EXPRESSION:
        return cfi_evaluate(rule->expression, frame, cfa);
    default:
        return malformed;
    }
}

static struct step failure(struct cfi_result result) {
    if (result.outcome == CFI_UNREADABLE)
        return (struct step){STEP_UNREADABLE, result.value};
    return result.outcome == CFI_UNKNOWN_REGISTER ? STEP(LACKS_REGISTER) : STEP(NO_ANSWER);
}

/* In a frame that has made a call, the link register is not known. */
static struct cfi_result evaluate_return(const struct evaluation *evaluation,
                                         const struct cfi_row *row, const struct cfi_rule *rule,
                                         uint64_t cfa) {
    const struct arch *arch = evaluation->arch;
    if (rule && rule->kind != CFI_SAME_VALUE)
        return evaluate(&evaluation->frame, rule, &cfa);
    if (!arch_has_link_register(arch) || arch_slot(arch, row->return_column) == arch->pc_slot)
        return (struct cfi_result){CFI_MALFORMED};
    return register_plus(&evaluation->frame, row->return_column, 0);
}

/* DW_CFA_GNU_window_save: the caller's window is in its own frame. */
static void load_window(struct walker *walker, struct registers *registers) {
    const struct arch *arch = walker->arch;
    uint64_t address = registers->values[arch->sp_slot] + arch->calls.stack_bias;
    for (int i = 0; i < arch->window.count; i++, address += arch->format.word_size) {
        int slot = arch->window.first_slot + i;
        uint64_t value;
        registers->known &= ~SLOT_BIT(slot);
        if (reader_word(walker->memory, address, arch->format, &value))
            registers_set(registers, slot, value);
    }
}

struct step step_by_row(struct walker *walker, const struct cfi_row *row, enum frame_method method,
                        const struct frame_state *callee, struct frame_state *caller) {
    const struct arch *arch = walker->arch;
    const struct mapping *mapping = callee->frame.mapping;
    const struct evaluation evaluation = {
        {arch->format, walker->memory, mapping ? mapping->load_bias : 0, read_register},
        arch,
        &callee->registers};
    const struct cfi_frame *frame = &evaluation.frame;
    const struct cfi_rule *return_rule = cfi_row_rule(row, row->return_column);
    if (return_rule && return_rule->kind == CFI_UNDEFINED)
        return STEP(OUTERMOST);
    struct cfi_result cfa = evaluate(frame, &row->cfa, NULL);
    if (cfa.outcome != CFI_OK)
        return failure(cfa);

    struct cfi_result pc = evaluate_return(&evaluation, row, return_rule, cfa.value);
    if (pc.outcome != CFI_OK)
        return failure(pc);

    struct registers *registers = &caller->registers;
    registers->known = callee->registers.known & arch->preserved_slots;
    memcpy(registers->values, callee->registers.values, arch->register_count * sizeof(uint64_t));
    registers_set(registers, arch->sp_slot, cfa.value - arch->calls.stack_bias);
    for (const struct cfi_rule *rule = row->rules; rule < row->rules + row->rule_count; rule++) {
        int slot = arch_slot(arch, rule->column);
        if (slot == NO_SLOT || rule == return_rule)
            continue;
        struct cfi_result value = evaluate(frame, rule, &cfa.value);
        if (value.outcome == CFI_OK)
            registers_set(registers, slot, value.value);
        else if (slot == arch->sp_slot)
            return failure(value);
        else
            registers->known &= ~SLOT_BIT(slot);
    }
    if (row->vendor_state && arch->window.count)
        load_window(walker, registers);
    registers_set(registers, arch->pc_slot,
                  row->signal_frame ? pc.value : return_address_of(walker, pc.value));
    caller->return_slot = return_rule && return_rule->kind == CFI_AT_CFA
                              ? sum(frame, cfa.value, return_rule->offset).value
                              : 0;
    state_locate(walker, caller, row->signal_frame ? METHOD_SIGNAL : method, !row->signal_frame);
    if (caller->site && caller->site->follows_helper_call)
        registers->known |= callee->registers.known & ~arch->preserved_slots;
    return caller->frame.pc == 0 && !row->signal_frame ? STEP(ENDS_AT_ZERO) : STEP(FOUND);
}
