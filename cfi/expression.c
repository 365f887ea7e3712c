#include "cfi/expression.h"

#include <dwarf.h>

struct machine {
    const struct cfi_frame *frame;
    const uint64_t *cfa;
    struct cursor code;
    uint64_t stack[CFI_EXPRESSION_MAX_DEPTH];
    size_t depth;
    struct cfi_result fault; /* The first one; it ends the run. */
};

static void fail(struct machine *machine, enum cfi_outcome outcome, uint64_t value) {
    if (machine->fault.outcome == CFI_OK)
        machine->fault = (struct cfi_result){outcome, value};
}

static void push(struct machine *machine, uint64_t value) {
    if (machine->depth == CFI_EXPRESSION_MAX_DEPTH)
        fail(machine, CFI_MALFORMED, 0);
    else
        machine->stack[machine->depth++] = word_wrap(machine->frame->format, value);
}

static uint64_t peek(struct machine *machine, size_t below_top) {
    if (below_top < machine->depth)
        return machine->stack[machine->depth - 1 - below_top];
    fail(machine, CFI_MALFORMED, 0);
    return 0;
}

static uint64_t pop(struct machine *machine) {
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static int64_t as_signed(const struct machine *machine, uint64_t value) {
    return sign_extend(value, machine->frame->format.word_size);
}

static void push_register(struct machine *machine, uint64_t column, bool has_offset) {
    uint64_t offset = has_offset ? (uint64_t)cursor_sleb128(&machine->code) : 0;
    uint64_t value = 0;
    if (!machine->frame->read_register(machine->frame, column, &value))
        fail(machine, CFI_UNKNOWN_REGISTER, column);
    push(machine, value + offset);
}

static void dereference(struct machine *machine, size_t size) {
    const struct cfi_frame *frame = machine->frame;
    uint64_t address = pop(machine);
    uint64_t value = 0;
    if (size == 0 || size > frame->format.word_size || machine->fault.outcome != CFI_OK)
        fail(machine, CFI_MALFORMED, 0);
    else if (!reader_number(frame->memory, address, size, frame->format.big_endian, &value))
        fail(machine, CFI_UNREADABLE, address);
    push(machine, value);
}

static void branch(struct machine *machine, bool taken) {
    int64_t distance = cursor_signed(&machine->code, 2);
    if (taken)
        cursor_seek(&machine->code, machine->code.position + (uint64_t)distance);
}

/* Moves the top value down below the next `count`. */
static void sink(struct machine *machine, size_t count) {
    uint64_t top = peek(machine, 0);
    peek(machine, count);
    if (machine->fault.outcome != CFI_OK)
        return;
    uint64_t *lowest = &machine->stack[machine->depth - 1 - count];
    memmove(lowest + 1, lowest, count * sizeof *lowest);
    *lowest = top;
}

/* Each run_ function returns false if the opcode is not one of its own. */
static bool run_value_operation(struct machine *machine, uint8_t opcode) {
    struct cursor *code = &machine->code;
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31) {
        push(machine, opcode - DW_OP_lit0);
    } else if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
        /* These come in pairs, unsigned then signed, each twice the size of the last. */
        unsigned index = opcode - DW_OP_const1u;
        size_t size = (size_t)1 << index / 2;
        push(machine,
             index % 2 ? (uint64_t)cursor_signed(code, size) : cursor_unsigned(code, size));
    } else if (opcode == DW_OP_constu) {
        push(machine, cursor_uleb128(code));
    } else if (opcode == DW_OP_consts) {
        push(machine, (uint64_t)cursor_sleb128(code));
    } else if (opcode == DW_OP_addr) {
        push(machine, cursor_word(code) + machine->frame->load_bias);
    } else if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31) {
        push_register(machine, opcode - DW_OP_reg0, false);
    } else if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31) {
        push_register(machine, opcode - DW_OP_breg0, true);
    } else if (opcode == DW_OP_regx || opcode == DW_OP_bregx) {
        push_register(machine, cursor_uleb128(code), opcode == DW_OP_bregx);
    } else if (opcode == DW_OP_call_frame_cfa && machine->cfa) {
        push(machine, *machine->cfa);
    } else {
        return false;
    }
    return true;
}

static bool run_stack_operation(struct machine *machine, uint8_t opcode) {
    switch (opcode) {
    case DW_OP_dup:
    case DW_OP_over:
        push(machine, peek(machine, opcode == DW_OP_over));
        return true;
    case DW_OP_pick:
        push(machine, peek(machine, cursor_byte(&machine->code)));
        return true;
    case DW_OP_drop:
        pop(machine);
        return true;
    case DW_OP_swap:
    case DW_OP_rot:
        sink(machine, opcode == DW_OP_swap ? 1 : 2);
        return true;
    case DW_OP_skip:
    case DW_OP_bra:
        branch(machine, opcode == DW_OP_skip || pop(machine) != 0);
        return true;
    case DW_OP_nop:
        return true;
    default:
        return false;
    }
}

static bool run_unary_operation(struct machine *machine, uint8_t opcode) {
    switch (opcode) {
    case DW_OP_deref:
        dereference(machine, machine->frame->format.word_size);
        return true;
    case DW_OP_deref_size:
        dereference(machine, cursor_byte(&machine->code));
        return true;
    case DW_OP_abs: {
        uint64_t value = pop(machine);
        push(machine, as_signed(machine, value) < 0 ? -value : value);
        return true;
    }
    case DW_OP_neg:
        push(machine, -pop(machine));
        return true;
    case DW_OP_not:
        push(machine, ~pop(machine));
        return true;
    case DW_OP_plus_uconst:
        push(machine, pop(machine) + cursor_uleb128(&machine->code));
        return true;
    default:
        return false;
    }
}

static uint64_t combine(struct machine *machine, uint8_t opcode, uint64_t left, uint64_t right) {
    int64_t signed_left = as_signed(machine, left);
    int64_t signed_right = as_signed(machine, right);
    switch (opcode) {
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
        if (signed_right == 0)
            break;
        return signed_right == -1 ? -left : (uint64_t)(signed_left / signed_right);
    case DW_OP_mod:
        if (right == 0)
            break;
        return left % right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_left >> (right < 64 ? right : 63));
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_lt:
        return signed_left < signed_right;
    case DW_OP_le:
        return signed_left <= signed_right;
    case DW_OP_gt:
        return signed_left > signed_right;
    case DW_OP_ge:
        return signed_left >= signed_right;
    default:
        break;
    }
    fail(machine, CFI_MALFORMED, 0);
    return 0;
}

static void run_operation(struct machine *machine) {
    uint8_t opcode = cursor_byte(&machine->code);
    if (run_value_operation(machine, opcode) || run_stack_operation(machine, opcode) ||
        run_unary_operation(machine, opcode))
        return;
    uint64_t right = pop(machine);
    uint64_t left = pop(machine);
    push(machine, combine(machine, opcode, left, right));
}

struct cfi_result cfi_evaluate(struct bytes expression, const struct cfi_frame *frame,
                               const uint64_t *cfa) {
    struct machine machine = {
        .frame = frame, .cfa = cfa, .code = cursor_at(expression, 0, frame->format)};
    if (cfa)
        push(&machine, *cfa);
    for (size_t steps = 0; machine.fault.outcome == CFI_OK && cursor_left(&machine.code); steps++) {
        if (steps == CFI_EXPRESSION_MAX_STEPS)
            fail(&machine, CFI_MALFORMED, 0);
        else
            run_operation(&machine);
    }
    if (machine.code.failed)
        return (struct cfi_result){CFI_MALFORMED, 0};
    uint64_t value = pop(&machine);
    return machine.fault.outcome == CFI_OK ? (struct cfi_result){CFI_OK, value} : machine.fault;
}
