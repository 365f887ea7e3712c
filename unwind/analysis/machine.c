#include "unwind/analysis/machine.h"

/* No frame is this large, so a larger offset is not worth tracking, and sums cannot overflow. */
#define MAX_OFFSET (INT64_C(1) << 30)

static const struct value unknown = {VALUE_UNKNOWN};

void machine_init(struct machine *machine, const struct arch *arch) {
    *machine = (struct machine){.arch = arch};
    for (int slot = 0; slot < arch->register_count; slot++)
        machine->registers[slot] = value_initial(slot);
}

static struct value sum(const struct machine *machine, int base, int64_t offset) {
    struct value value = value_plus(
        base == NO_SLOT ? (struct value){VALUE_CONSTANT} : machine->registers[base], offset);
    return value.offset > -MAX_OFFSET && value.offset < MAX_OFFSET ? value : unknown;
}

/* What sp has risen past is dead. A dynamic or reloaded sp has an unknown distance to the saves. */
static void forget_dead_saves(struct machine *machine, struct value sp) {
    for (int slot = 0; slot < machine->arch->register_count; slot++) {
        struct value *address = &machine->saves[slot].address;
        if (values_related(*address, sp) ? address->offset < sp.offset : sp.kind == VALUE_INITIAL)
            *address = unknown;
    }
}

static void set(struct machine *machine, int slot, struct value value,
                uint64_t instruction_address) {
    if (slot == machine->arch->sp_slot) {
        struct value earlier = machine_sp(machine);
        if (value.kind == VALUE_UNKNOWN || value.kind == VALUE_CONSTANT)
            value = (struct value){.kind = VALUE_DYNAMIC, .detail = (int32_t)instruction_address};
        else if (!values_related(value, earlier) || value.offset > earlier.offset)
            forget_dead_saves(machine, value);
    }
    machine->registers[slot] = value;
}

static struct value load(const struct machine *machine, struct value address) {
    if (values_equal(machine->last_store.address, address))
        return machine->last_store.value;
    for (int slot = 0; slot < machine->arch->register_count; slot++) {
        if (values_equal(machine->saves[slot].address, address))
            return machine->saves[slot].value;
    }
    if (address.kind != VALUE_INITIAL)
        return unknown;
    return (struct value){VALUE_LOADED, address.slot, (int32_t)address.offset};
}

static void store(struct machine *machine, struct value address, int slot) {
    const struct arch *arch = machine->arch;
    struct value sp = machine_sp(machine);
    if (!values_related(address, sp) && !values_related(address, machine->registers[arch->fp_slot]))
        return;
    struct value value = slot == NO_SLOT ? unknown : machine->registers[slot];
    machine->last_store = (struct store){address, value};
    if (value.kind != VALUE_INITIAL && value.kind != VALUE_LOADED)
        return;
    bool is_preserved = arch->preserved_slots & SLOT_BIT(slot);
    bool is_old_sp = sp.kind == VALUE_DYNAMIC && slot != arch->fp_slot &&
                     values_related(value, value_initial(arch->sp_slot));
    struct store *save = &machine->saves[is_old_sp ? arch->sp_slot : slot];
    if ((is_preserved || is_old_sp) && save->address.kind == VALUE_UNKNOWN)
        *save = machine->last_store;
}

static void apply(struct machine *machine, const struct effect *effect,
                  uint64_t instruction_address) {
    struct value operand = sum(machine, effect->base, effect->offset);
    switch (effect->kind) {
    case EFFECT_SET:
        set(machine, effect->slot, operand, instruction_address);
        break;
    case EFFECT_LOAD:
        set(machine, effect->slot, load(machine, operand), instruction_address);
        break;
    case EFFECT_STORE:
        store(machine, operand, effect->slot);
        break;
    case EFFECT_SUBTRACT:
        set(machine, effect->slot,
            operand.kind == VALUE_CONSTANT ? sum(machine, effect->slot, -operand.offset) : unknown,
            instruction_address);
        break;
    }
}

void machine_run(struct machine *machine, const struct instruction *instruction) {

    for (size_t i = 0; i < instruction->effect_count; i++)
        apply(machine, &instruction->effects[i], instruction->address);
    for (int slot = 0; slot < machine->arch->register_count && instruction->clobbered_slots >> slot;
         slot++) {
        if (instruction->clobbered_slots & SLOT_BIT(slot))
            set(machine, slot, unknown, instruction->address);
    }
}

void machine_return_from_call(struct machine *machine, int popped_size) {
    const struct arch *arch = machine->arch;
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (slot != arch->sp_slot && !(arch->preserved_slots & SLOT_BIT(slot)))
            machine->registers[slot] = unknown;
    }
    machine->last_store.address = unknown;
    set(machine, arch->sp_slot, sum(machine, arch->sp_slot, popped_size), 0);
}

void machine_move_sp_to(struct machine *machine, int slot) {
    struct value limit = machine->registers[slot];
    machine->registers[machine->arch->sp_slot] =
        limit.kind == VALUE_UNKNOWN ? (struct value){.kind = VALUE_DYNAMIC} : limit;
}
