/* A frame's registers, each known or not. A slot is an index into the architecture's list. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    REGISTER_SLOTS = 40,
    NO_SLOT = -1,
};

struct registers {
    uint64_t known; /* A bit for each slot. */
    uint64_t values[REGISTER_SLOTS];
};

#define SLOT_BIT(slot) (UINT64_C(1) << (slot))

static inline bool registers_get(const struct registers *registers, int slot, uint64_t *value) {
    if (slot == NO_SLOT || !(registers->known & SLOT_BIT(slot)))
        return false;
    *value = registers->values[slot];
    return true;
}

static inline void registers_set(struct registers *registers, int slot, uint64_t value) {
    registers->known |= SLOT_BIT(slot);
    registers->values[slot] = value;
}
