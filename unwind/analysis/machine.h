/* Runs instructions on symbols in place of numbers. Each register starts out as "what it held at
 * the start", and the machine tracks sums of those, and the stack slots that registers are saved
 * in. */
#pragma once

#include "unwind/arch/arch.h"

struct value {
    enum __attribute__((packed)) {
        VALUE_UNKNOWN,
        VALUE_CONSTANT, /* offset */
        VALUE_INITIAL,  /* Register `slot` at the start, + offset */
        VALUE_LOADED,   /* The word that was at that register + `detail` at the start, + offset */
        VALUE_LOADED_TWICE, /* The word that was at `offset` from such a loaded word */
        VALUE_DYNAMIC,      /* sp as instruction `detail` left it (alloca, realignment), + offset */
    } kind;
    int8_t slot;
    int32_t detail;
    int64_t offset;
};

struct store {
    struct value address; /* Unknown if there is no such store. */
    struct value value;
};

struct machine {
    const struct arch *arch;
    struct value registers[REGISTER_SLOTS];
    /* Where each preserved register, and the link register, was first saved. sp's entry is for a
     * back chain, or a copy of the sp from before a realignment. */
    struct store saves[REGISTER_SLOTS];
    struct store last_store;
};

void machine_init(struct machine *machine, const struct arch *arch);

/* Applies an instruction's effects. Calls and branches have more to them; see below. */
void machine_run(struct machine *machine, const struct instruction *instruction);
void machine_return_from_call(struct machine *machine, int popped_size);

/* For the way out of a stack probe loop, where sp is known to have reached a register. */
void machine_move_sp_to(struct machine *machine, int slot);

/* Whether the value that the link register had at the start would outlast a call. */
bool machine_has_kept_link(const struct machine *machine);

static inline struct value machine_sp(const struct machine *machine) {
    return machine->registers[machine->arch->sp_slot];
}

static inline struct value value_initial(int slot) {
    return (struct value){.kind = VALUE_INITIAL, .slot = (int8_t)slot};
}

static inline struct value value_plus(struct value value, int64_t offset) {
    value.offset = (int64_t)((uint64_t)value.offset + (uint64_t)offset);
    return value;
}

/* Whether two values are known, and differ only by their offsets. */
static inline bool values_related(struct value a, struct value b) {
    return a.kind != VALUE_UNKNOWN && a.kind == b.kind && a.slot == b.slot && a.detail == b.detail;
}

static inline bool values_equal(struct value a, struct value b) {
    return values_related(a, b) && a.offset == b.offset;
}
