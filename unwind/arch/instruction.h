/* What an instruction does, as far as a stack walk cares: to sp, to the registers that a callee
 * saves, and to the flow of control. Each architecture decodes into this; the analysis is shared.
 */
#pragma once

#include "support/cursor.h"

struct arch;

enum {
    MAX_EFFECTS = 5,
    MAX_INSTRUCTION_SIZE = 16,
};

/* The operand is base + offset + index * index_scale. A `base` of NO_SLOT stands for zero. */
struct effect {
    enum __attribute__((packed)) {
        EFFECT_SET,       /* slot = the operand */
        EFFECT_LOAD,      /* slot = the word at the operand */
        EFFECT_STORE,     /* The word at the operand = slot, which may be NO_SLOT for anything. */
        EFFECT_LOAD_MANY, /* The same for each of `slots`, lowest first, in adjoining words. */
        EFFECT_STORE_MANY,
        EFFECT_XOR, /* slot = base ^ offset, as a large constant is built from two halves. */
    } kind;
    int16_t slot;
    int16_t base;
    int64_t offset;
    int16_t index;
    int8_t index_scale;
    uint32_t slots;
};

enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH,
    FLOW_RETURN,
    FLOW_TRAP, /* Control never gets past it. */
};

enum target_kind {
    TARGET_DIRECT, /* `target` is where it goes. */
    TARGET_SLOT,   /* It goes to the function whose address is at `target`; 0 if that is unknown. */
    TARGET_COMPUTED, /* A function pointer, or a case of a switch. */
};

struct instruction {
    uint64_t address;
    size_t size;
    enum flow flow;
    enum target_kind target_kind;
    uint64_t target;
    /* In order. A call or return leaves out the return address, which the convention covers. A
     * return that goes elsewhere than to the link register has the effect of setting that. */
    struct effect effects[MAX_EFFECTS];
    size_t effect_count;
    uint64_t clobbered_slots; /* Written with anything, after the effects. */
    int popped_size;          /* The arguments that a return pops. */
    uint64_t skip_target;     /* If not 0, it is conditional: control may go there in its place. */
    bool is_padding;
    bool enters_kernel;
    /* A branch that ends a stack probe loop: if it is not taken, sp equals this register. */
    bool ends_probe_loop;
    int probe_limit_slot;
    bool is_helper_call; /* It returns, and does nothing but the effects above. */
    bool runs_in_frame;  /* Such a call to a shared piece of prologue, whose effects count too. */
};

/* A call that was found from its end may have been taken without its prefixes. */
static inline bool instruction_holds(const struct instruction *instruction, uint64_t address) {
    return address - instruction->address < instruction->size;
}

/* Lets a decoder look at code, also beside the instruction and at its target. */
struct code_viewer {
    /* From `address` on: at least MAX_INSTRUCTION_SIZE bytes, unless the code ends sooner. */
    struct bytes (*view)(const struct code_viewer *viewer, uint64_t address);
};

/* The offset of the first direct jump or branch in `code` that may lead to
 * `target`; or the size of the code. It reads no more than it must, so it may be mistaken. */
typedef size_t jump_finder(struct bytes code, uint64_t code_address, uint64_t target);

/* False if the bytes are no instruction. Where there are two instruction sets, bit 0 of every code
 * address says which is meant. */
typedef bool instruction_decoder(const struct arch *arch, const struct code_viewer *viewer,
                                 uint64_t address, struct instruction *instruction);
