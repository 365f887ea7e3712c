#include "unwind/analysis/layout.h"

static struct place place_of(enum cfi_rule_kind kind, int base, int64_t offset, int64_t addend) {
    if (offset != (int32_t)offset || addend != (int16_t)addend)
        return (struct place){0};
    return (struct place){kind, (int8_t)base, (int16_t)addend, (int32_t)offset};
}

/* A register other than sp that now holds something related to `value`. Only a preserved one is
 * still there in a frame that has made a call, so those come first. */
static int find_holder(const struct machine *machine, struct value value) {
    const struct arch *arch = machine->arch;
    if (values_related(machine->registers[arch->fp_slot], value))
        return arch->fp_slot;
    int holder = NO_SLOT;
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (slot != arch->sp_slot && values_related(machine->registers[slot], value) &&
            (holder == NO_SLOT || (arch->preserved_slots & SLOT_BIT(slot))))
            holder = slot;
    }
    return holder;
}

/* The word at `address`, by way of a register that points near it. */
static struct place place_in_memory(const struct machine *machine, struct value address,
                                    int64_t addend) {
    int base = find_holder(machine, address);
    if (base != machine->arch->fp_slot && values_related(machine_sp(machine), address))
        base = machine->arch->sp_slot;
    if (base == NO_SLOT)
        return (struct place){0};
    return place_of(CFI_AT_REGISTER, base, address.offset - machine->registers[base].offset,
                    addend);
}

static bool has_frame_record(const struct machine *machine) {
    const struct arch *arch = machine->arch;
    struct value fp = machine->registers[arch->fp_slot];
    if (arch->frame_chain.kind == CHAIN_WINDOWS)
        return values_related(fp, value_initial(arch->sp_slot));
    return arch->frame_chain.kind == CHAIN_RECORD &&
           values_equal(machine->saves[arch->fp_slot].address,
                        value_plus(fp, arch->frame_chain.link_offset));
}

static struct place place_by_register(const struct machine *machine, int base, struct value value) {
    return place_of(CFI_REGISTER_PLUS, base, value.offset - machine->registers[base].offset, 0);
}

static void find_anchor(struct layout *layout, const struct machine *machine, struct value cfa) {
    for (uint64_t slots = machine->arch->frame_chain.anchor_slots; slots; slots &= slots - 1) {
        int slot = __builtin_ctzll(slots);
        if (values_related(machine->registers[slot], cfa)) {
            layout->cfa[CFA_BY_FRAME] = place_by_register(machine, slot, cfa);
            layout->is_loosely_anchored = true;
            return;
        }
    }
}

static void find_cfa(struct layout *layout, const struct machine *machine, struct value cfa) {
    const struct arch *arch = machine->arch;
    struct value sp = machine_sp(machine);
    bool is_sp_fixed = values_related(sp, cfa);
    if (is_sp_fixed && cfa.offset >= sp.offset)
        layout->cfa[CFA_BY_SP] = place_by_register(machine, arch->sp_slot, cfa);
    if (!has_frame_record(machine)) {
        find_anchor(layout, machine, cfa);
        layout->is_loosely_anchored &= is_sp_fixed;
        if (is_sp_fixed || layout_has(layout, CFA_BY_FRAME))
            return;
    }
    const struct store *old_sp = &machine->saves[arch->sp_slot];
    int base = find_holder(machine, cfa);
    if (arch->frame_chain.kind == CHAIN_BACK)
        layout->cfa[CFA_BY_FRAME] = place_of(CFI_AT_REGISTER, arch->sp_slot, 0, 0);
    else if (base != arch->fp_slot && old_sp->address.kind != VALUE_UNKNOWN)
        layout->cfa[CFA_BY_FRAME] =
            place_in_memory(machine, old_sp->address, cfa.offset - old_sp->value.offset);
    else if (base != NO_SLOT)
        layout->cfa[CFA_BY_FRAME] = place_by_register(machine, base, cfa);
}

static struct place find_saved(const struct machine *machine, int slot, struct value cfa) {
    const struct store *save = &machine->saves[slot];
    if (save->address.kind != VALUE_UNKNOWN && values_equal(save->value, value_initial(slot))) {
        return values_related(save->address, cfa)
                   ? place_of(CFI_AT_CFA, 0, save->address.offset - cfa.offset, 0)
                   : place_in_memory(machine, save->address, 0);
    }
    return (struct place){values_equal(machine->registers[slot], value_initial(slot))
                              ? CFI_SAME_VALUE
                              : CFI_UNDEFINED};
}

static struct place find_return_address(const struct machine *machine, struct value cfa) {
    const struct arch *arch = machine->arch;
    if (!arch_has_link_register(arch))
        return place_of(CFI_AT_CFA, 0, -arch->calls.return_address_size, 0);
    struct value link = value_initial(arch->calls.link_slot);
    struct place place = find_saved(machine, arch->calls.link_slot, cfa);
    if (place.kind == CFI_SAME_VALUE)
        return place_by_register(machine, arch->calls.link_slot, link);
    int holder = place.kind == CFI_UNDEFINED ? find_holder(machine, link) : NO_SLOT;
    return holder == NO_SLOT ? place : place_by_register(machine, holder, link);
}

void layout_since_entry(struct layout *layout, const struct machine *machine) {
    const struct arch *arch = machine->arch;
    struct value cfa = value_plus(value_initial(arch->sp_slot), arch_entry_depth(arch));
    *layout = (struct layout){0};
    find_cfa(layout, machine, cfa);
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (arch->preserved_slots & SLOT_BIT(slot))
            layout->saved[slot] = find_saved(machine, slot, cfa);
    }
    layout->saved[arch->pc_slot] = find_return_address(machine, cfa);
    if (layout->saved[arch->pc_slot].kind == CFI_UNDEFINED)
        *layout = (struct layout){0};
}

/* A value in terms of the registers and memory at the start. */
static struct place place_at_start(struct value value) {
    if (value.kind == VALUE_INITIAL)
        return place_of(CFI_REGISTER_PLUS, value.slot, value.offset, 0);
    if (value.kind == VALUE_LOADED)
        return place_of(CFI_AT_REGISTER, value.slot, value.detail, value.offset);
    return (struct place){0};
}

static struct place place_restored(struct value value, int slot, struct value cfa) {
    if (values_equal(value, value_initial(slot)))
        return (struct place){CFI_SAME_VALUE};
    if (value.kind == VALUE_LOADED && value.offset == 0 &&
        values_related(value_initial(value.slot), cfa))
        return place_of(CFI_AT_CFA, 0, value.detail - cfa.offset, 0);
    if (value.kind == VALUE_LOADED_TWICE &&
        values_related((struct value){VALUE_LOADED, value.slot, value.detail}, cfa))
        return place_of(CFI_AT_CFA, 0, value.offset - cfa.offset, 0);
    return place_at_start(value);
}

static struct place return_address_at_exit(const struct machine *machine, struct value cfa) {
    const struct arch *arch = machine->arch;
    if (arch_has_link_register(arch))
        return place_restored(machine->registers[arch->calls.link_slot], arch->pc_slot, cfa);
    /* vfork keeps its return address in a register, and pushes it back just in time. */
    return values_equal(machine->last_store.address, machine_sp(machine))
               ? place_restored(machine->last_store.value, arch->pc_slot, cfa)
               : place_of(CFI_AT_CFA, 0, -arch->calls.return_address_size, 0);
}

void layout_before_exit(struct layout *layout, const struct machine *machine) {
    const struct arch *arch = machine->arch;
    struct value sp = machine_sp(machine);
    struct value cfa = value_plus(sp, arch_entry_depth(arch));
    *layout = (struct layout){0};
    bool is_by_sp = values_related(cfa, value_initial(arch->sp_slot));
    layout->cfa[is_by_sp ? CFA_BY_SP : CFA_BY_FRAME] = place_at_start(cfa);
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (arch->preserved_slots & SLOT_BIT(slot))
            layout->saved[slot] = place_restored(machine->registers[slot], slot, cfa);
    }
    layout->saved[arch->pc_slot] = return_address_at_exit(machine, cfa);
    bool is_below_sp =
        is_by_sp && sp.offset < 0 &&
        (arch_has_link_register(arch) || layout->saved[arch->pc_slot].kind != CFI_REGISTER_PLUS);
    if (is_below_sp || layout->saved[arch->pc_slot].kind == CFI_UNDEFINED)
        *layout = (struct layout){0};
}

static struct cfi_rule rule_of(const struct arch *arch, int slot, struct place place) {
    return (struct cfi_rule){.kind = place.kind,
                             .column = arch->registers[slot].column,
                             .base = arch->registers[place.base].column,
                             .addend = place.addend,
                             .offset = place.offset};
}

bool layout_to_row(const struct layout *layout, enum cfa_form form, const struct arch *arch,
                   struct cfi_row *row) {
    memset(row, 0, offsetof(struct cfi_row, rules));
    row->source = CFI_SOURCE_ANALYSIS;
    row->return_column = arch->registers[arch->pc_slot].column;
    row->cfa = rule_of(arch, arch->sp_slot, layout->cfa[form]);
    for (int slot = 0; slot < arch->register_count; slot++) {
        if ((slot == arch->pc_slot || (arch->preserved_slots & SLOT_BIT(slot))) &&
            layout->saved[slot].kind != CFI_SAME_VALUE)
            cfi_row_set(row, rule_of(arch, slot, layout->saved[slot]));
    }
    return layout_has(layout, form);
}

bool layouts_agree(const struct layout *a, const struct layout *b) {
    for (enum cfa_form form = 0; form < CFA_FORMS; form++) {
        if (layout_has(a, form) && memcmp(&a->cfa[form], &b->cfa[form], sizeof a->cfa[form]) == 0)
            return true;
    }
    return false;
}
