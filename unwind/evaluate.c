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

    /* A frame that has made a call cannot still have its return address in the same register. */
    bool is_untouched = !return_rule || return_rule->kind == CFI_SAME_VALUE;
    if (is_untouched &&
        (callee->frame.is_after_call || arch_slot(arch, row->return_column) == arch->pc_slot))
        return STEP(NO_ANSWER);
    struct cfi_result pc = is_untouched ? register_plus(frame, row->return_column, 0)
                                        : evaluate(frame, return_rule, &cfa.value);
    if (pc.outcome != CFI_OK)
        return failure(pc);

    struct registers *registers = &caller->registers;
    registers->known = callee->registers.known & arch->preserved_slots;
    memcpy(registers->values, callee->registers.values, arch->register_count * sizeof(uint64_t));
    registers_set(registers, arch->sp_slot, cfa.value);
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
    registers_set(registers, arch->pc_slot, pc.value);
    state_locate(walker, caller, row->signal_frame ? METHOD_SIGNAL : method, !row->signal_frame);
    if (caller->site && caller->site->follows_helper_call)
        registers->known |= callee->registers.known & ~arch->preserved_slots;
    return pc.value == 0 && !row->signal_frame ? STEP(ENDS_AT_ZERO) : STEP(FOUND);
}
