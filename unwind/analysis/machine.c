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
    struct value value =
        base == NO_SLOT ? (struct value){VALUE_CONSTANT} : machine->registers[base];
    if (value.kind == VALUE_LOADED_TWICE && offset != 0)
        return unknown;
    value = value_plus(value, offset);
    return value.offset > -MAX_OFFSET && value.offset < MAX_OFFSET ? value : unknown;
}

static struct value operand_of(const struct machine *machine, const struct effect *effect) {
    if (effect->index_scale == 0)
        return sum(machine, effect->base, effect->offset);
    struct value index = sum(machine, effect->index, 0);
    if (index.kind == VALUE_CONSTANT)
        return sum(machine, effect->base, effect->offset + index.offset * effect->index_scale);
    struct value base = sum(machine, effect->base, effect->offset);
    return base.kind == VALUE_CONSTANT && effect->index_scale == 1
               ? sum(machine, effect->index, base.offset)
               : unknown;
}

/* What sp has risen past is dead. A dynamic or reloaded sp has an unknown distance to the saves. */
static void forget_dead_saves(struct machine *machine, struct value sp) {
    int64_t floor = sp.offset - machine->arch->calls.saves_below_sp;
    for (int slot = 0; slot < machine->arch->register_count; slot++) {
        struct value *address = &machine->saves[slot].address;
        if (values_related(*address, sp) ? address->offset < floor : sp.kind == VALUE_INITIAL)
            *address = unknown;
    }
}

/* Where compilers save each register only on the paths that need it, a path that has restored one
 * may join a path that never saved it. */
static void forget_if_restored(struct machine *machine, int slot) {
    if (arch_has_link_register(machine->arch) &&
        values_equal(machine->saves[slot].value, machine->registers[slot]))
        machine->saves[slot].address = unknown;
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
    forget_if_restored(machine, slot);
}

static struct value load(const struct machine *machine, struct value address) {
    const struct arch *arch = machine->arch;
    if (values_equal(machine->last_store.address, address))
        return machine->last_store.value;
    /* Whatever moves sp takes the back chain along. */
    if (arch->frame_chain.kind == CHAIN_BACK && values_equal(address, machine_sp(machine))) {
        const struct store *chain = &machine->saves[arch->sp_slot];
        return chain->address.kind == VALUE_UNKNOWN
                   ? (struct value){VALUE_LOADED, (int8_t)arch->sp_slot}
                   : chain->value;
    }
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (values_equal(machine->saves[slot].address, address))
            return machine->saves[slot].value;
    }
    if (address.kind == VALUE_LOADED && arch->frame_chain.kind == CHAIN_BACK)
        return (struct value){VALUE_LOADED_TWICE, address.slot, address.detail, address.offset};
    if (address.kind != VALUE_INITIAL)
        return unknown;
    return (struct value){VALUE_LOADED, address.slot, (int32_t)address.offset};
}

/* The entry of `saves` that a store of this register goes in, or NO_SLOT. */
static int save_slot_of(const struct machine *machine, int slot) {
    const struct arch *arch = machine->arch;
    struct value value = machine->registers[slot];
    if (value.kind == VALUE_UNKNOWN || value.kind == VALUE_CONSTANT || value.kind == VALUE_DYNAMIC)
        return NO_SLOT;
    bool is_old_sp = arch->frame_chain.kind == CHAIN_BACK
                         ? slot == arch->sp_slot
                         : machine_sp(machine).kind == VALUE_DYNAMIC && slot != arch->fp_slot &&
                               !arch_has_link_register(arch);
    if (is_old_sp && values_related(value, value_initial(arch->sp_slot)))
        return arch->sp_slot;
    if (values_equal(value, value_initial(value.slot)) &&
        (arch->calls.link_carriers & SLOT_BIT(value.slot)))
        return value.slot;
    return (arch->preserved_slots | arch->calls.link_carriers) & SLOT_BIT(slot) ? slot : NO_SLOT;
}

static void store(struct machine *machine, struct value address, int slot) {
    if (!values_related(address, machine_sp(machine)) &&
        !values_related(address, machine->registers[machine->arch->fp_slot]))
        return;
    machine->last_store =
        (struct store){address, slot == NO_SLOT ? unknown : machine->registers[slot]};
    int save_slot = slot == NO_SLOT ? NO_SLOT : save_slot_of(machine, slot);
    if (save_slot != NO_SLOT && machine->saves[save_slot].address.kind == VALUE_UNKNOWN)
        machine->saves[save_slot] = machine->last_store;
}

static void move_many(struct machine *machine, const struct effect *effect, struct value address,
                      uint64_t instruction_address) {
    for (uint32_t slots = effect->slots; slots; slots &= slots - 1) {
        int slot = __builtin_ctz(slots);
        if (effect->kind == EFFECT_LOAD_MANY)
            set(machine, slot, load(machine, address), instruction_address);
        else
            store(machine, address, slot);
        address = value_plus(address, machine->arch->format.word_size);
    }
}

static void apply(struct machine *machine, const struct effect *effect,
                  uint64_t instruction_address) {
    struct value operand = operand_of(machine, effect);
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
    case EFFECT_LOAD_MANY:
    case EFFECT_STORE_MANY:
        move_many(machine, effect, operand, instruction_address);
        break;
    case EFFECT_XOR:
        operand = sum(machine, effect->base, 0);
        set(machine, effect->slot,
            operand.kind == VALUE_CONSTANT ? sum(machine, NO_SLOT, operand.offset ^ effect->offset)
                                           : unknown,
            instruction_address);
        break;
    }
}

void machine_run(struct machine *machine, const struct instruction *instruction) {
    for (size_t i = 0; i < instruction->effect_count; i++)
        apply(machine, &instruction->effects[i], instruction->address);
    for (uint64_t slots = instruction->clobbered_slots; slots; slots &= slots - 1)
        set(machine, __builtin_ctzll(slots), unknown, instruction->address);
}

bool machine_has_kept_link(const struct machine *machine) {
    const struct arch *arch = machine->arch;
    struct value link = value_initial(arch->calls.link_slot);
    const struct store *save = &machine->saves[arch->calls.link_slot];
    bool is_kept = save->address.kind != VALUE_UNKNOWN && values_equal(save->value, link);
    for (uint64_t slots = arch->preserved_slots; slots && !is_kept; slots &= slots - 1)
        is_kept = values_equal(machine->registers[__builtin_ctzll(slots)], link);
    return is_kept;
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
