#include "cfi/program.h"

#include <dwarf.h>
#include <glib.h>

enum {
    MAX_REMEMBERED_STATES = 256,
    PRIMARY_OPCODE_MASK = 0xc0,
};

struct machine {
    const struct cfi_cie *cie;
    struct cfi_bases bases;
    struct cursor code;
    uint64_t wanted_address;
    struct cfi_row *row;
    const struct cfi_row *initial; /* What the CIE left. NULL while the CIE runs. */
    struct cfi_row *remembered[MAX_REMEMBERED_STATES];
    size_t remembered_count;
    bool reached;
};

static uint16_t read_column(struct machine *machine) {
    uint64_t column = cursor_uleb128(&machine->code);
    if (column > UINT16_MAX)
        cursor_fail(&machine->code);
    return (uint16_t)column;
}

static int64_t read_factored(struct machine *machine, bool is_signed) {
    struct cursor *code = &machine->code;
    uint64_t factor = is_signed ? (uint64_t)cursor_sleb128(code) : cursor_uleb128(code);
    return (int64_t)(factor * (uint64_t)machine->cie->data_alignment);
}

static struct bytes read_block(struct machine *machine) {
    return cursor_bytes(&machine->code, cursor_uleb128(&machine->code));
}

static void move_to(struct machine *machine, uint64_t address) {
    struct cfi_row *row = machine->row;
    if (address < row->start) {
        cursor_fail(&machine->code);
    } else if (address <= machine->wanted_address) {
        row->start = address;
    } else {
        row->end = MIN(address, row->end);
        machine->reached = true;
    }
}

static void advance(struct machine *machine, uint64_t delta) {
    move_to(machine, machine->row->start + delta * machine->cie->code_alignment);
}

static void set_rule(struct machine *machine, struct cfi_rule rule) {
    if (!cfi_row_set(machine->row, rule))
        cursor_fail(&machine->code);
}

static void restore_rule(struct machine *machine, uint16_t column) {
    const struct cfi_rule *rule = machine->initial ? cfi_row_rule(machine->initial, column) : NULL;
    if (rule)
        set_rule(machine, *rule);
    else
        cfi_row_unset(machine->row, column);
}

static void remember_state(struct machine *machine) {
    if (machine->remembered_count == MAX_REMEMBERED_STATES) {
        cursor_fail(&machine->code);
        return;
    }
    machine->remembered[machine->remembered_count++] =
        g_memdup2(machine->row, cfi_row_size(machine->row));
}

/* The CFA rule is restored too. DWARF is unclear on that, but every compiler relies on it. */
static void restore_state(struct machine *machine) {
    if (machine->remembered_count == 0) {
        cursor_fail(&machine->code);
        return;
    }
    struct cfi_row *state = machine->remembered[--machine->remembered_count];
    uint64_t start = machine->row->start;
    memcpy(machine->row, state, cfi_row_size(state));
    machine->row->start = start;
    g_free(state);
}

/* Each run_ function returns false if the opcode is not one of its own. */
static bool run_location_operation(struct machine *machine, uint8_t opcode) {
    struct cursor *code = &machine->code;
    switch (opcode) {
    case DW_CFA_set_loc:
        cursor_bytes(code, machine->cie->segment_size);
        move_to(machine, cfi_read_pointer(code, machine->cie->pointer_encoding, &machine->bases));
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        advance(machine, cursor_unsigned(code, (size_t)1 << (opcode - DW_CFA_advance_loc1)));
        return true;
    case DW_CFA_MIPS_advance_loc8:
        advance(machine, cursor_unsigned(code, 8));
        return true;
    default:
        return false;
    }
}

static bool run_cfa_operation(struct machine *machine, uint8_t opcode) {
    struct cfi_rule *cfa = &machine->row->cfa;
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
        opcode == DW_CFA_def_cfa_register) {
        cfa->kind = CFI_REGISTER_PLUS;
        cfa->base = read_column(machine);
    }
    switch (opcode) {
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_offset:
        cfa->offset = (int64_t)cursor_uleb128(&machine->code);
        return true;
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = read_factored(machine, true);
        return true;
    case DW_CFA_def_cfa_register:
        return true;
    case DW_CFA_def_cfa_expression:
        /* The offset stays: OpenSSL's assembly goes back to it with def_cfa_register. */
        cfa->kind = CFI_VALUE_EXPRESSION;
        cfa->expression = read_block(machine);
        return true;
    default:
        return false;
    }
}

static bool run_state_operation(struct machine *machine, uint8_t opcode) {
    switch (opcode) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_remember_state:
        remember_state(machine);
        return true;
    case DW_CFA_restore_state:
        restore_state(machine);
        return true;
    case DW_CFA_restore_extended:
        restore_rule(machine, read_column(machine));
        return true;
    case DW_CFA_GNU_window_save:
        machine->row->vendor_state = !machine->row->vendor_state;
        return true;
    case DW_CFA_GNU_args_size: /* Matters only when landing in an exception handler. */
        cursor_uleb128(&machine->code);
        return true;
    default:
        return false;
    }
}

static bool run_register_operation(struct machine *machine, uint8_t opcode) {
    struct cfi_rule rule = {.column = read_column(machine)};
    switch (opcode) {
    case DW_CFA_undefined:
        rule.kind = CFI_UNDEFINED;
        break;
    case DW_CFA_same_value:
        rule.kind = CFI_SAME_VALUE;
        break;
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        rule.kind = CFI_AT_CFA;
        rule.offset = read_factored(machine, opcode == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_GNU_negative_offset_extended:
        rule.kind = CFI_AT_CFA;
        rule.offset = (int64_t)(0 - (uint64_t)read_factored(machine, false));
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        rule.kind = CFI_CFA_PLUS;
        rule.offset = read_factored(machine, opcode == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_register:
        rule.kind = CFI_REGISTER_PLUS;
        rule.base = read_column(machine);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        rule.kind = opcode == DW_CFA_expression ? CFI_AT_EXPRESSION : CFI_VALUE_EXPRESSION;
        rule.expression = read_block(machine);
        break;
    default:
        return false;
    }
    set_rule(machine, rule);
    return true;
}

static void run_operation(struct machine *machine) {
    uint8_t opcode = cursor_byte(&machine->code);
    uint8_t operand = opcode & ~PRIMARY_OPCODE_MASK;
    switch (opcode & PRIMARY_OPCODE_MASK) {
    case DW_CFA_advance_loc:
        advance(machine, operand);
        break;
    case DW_CFA_offset:
        set_rule(machine, (struct cfi_rule){.kind = CFI_AT_CFA,
                                            .column = operand,
                                            .offset = read_factored(machine, false)});
        break;
    case DW_CFA_restore:
        restore_rule(machine, operand);
        break;
    default:
        if (!run_location_operation(machine, opcode) && !run_cfa_operation(machine, opcode) &&
            !run_state_operation(machine, opcode) && !run_register_operation(machine, opcode))
            cursor_fail(&machine->code);
    }
}

static bool run(struct machine *machine, struct cursor code) {
    machine->code = code;
    while (!machine->reached && cursor_left(&machine->code) > 0)
        run_operation(machine);
    return !machine->code.failed;
}

bool cfi_run_program(const struct cfi_section *section, const struct cfi_fde *fde,
                     uint64_t elf_address, struct cfi_row *row) {
    memset(row, 0, offsetof(struct cfi_row, rules));
    row->start = row->function_start = fde->start;
    row->end = row->function_end = fde->end;
    row->source = section->source;
    row->return_column = fde->cie->return_column;
    row->signal_frame = fde->cie->signal_frame;

    struct machine machine = {
        .cie = fde->cie, .bases = section->bases, .wanted_address = elf_address, .row = row};
    machine.bases.function = fde->start;
    bool ok = run(&machine, fde->cie->instructions);
    struct cfi_row initial;
    machine.initial = memcpy(&initial, row, cfi_row_size(row));
    ok = ok && run(&machine, fde->instructions);
    while (machine.remembered_count > 0)
        g_free(machine.remembered[--machine.remembered_count]);
    return ok;
}
