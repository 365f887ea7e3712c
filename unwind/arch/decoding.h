/* What the decoders of fixed-width instruction sets share. A register that is always zero is
 * NO_SLOT to all of these. */
#pragma once

#include "unwind/arch/arch.h"

/* The slots from `first` to `last`. */
#define SLOT_RANGE(first, last) (SLOT_BIT((last) + 1) - SLOT_BIT(first))

/* For an architecture whose instructions all have four bytes. */
extern const uint8_t word_call_sizes[];

/* Slots 0 to 39, for a layout that has the registers in the order of their slots. */
extern const int8_t slots_in_order[];

/* For stubs that work out an address, load from it, and jump. */
plt_decoder decode_plt_by_effects;

/* False if the code ends sooner. */
static inline bool fetch(const struct code_viewer *viewer, uint64_t address, size_t size,
                         bool big_endian, uint32_t *word) {
    struct bytes bytes = viewer->view(viewer, address);
    *word = bytes.size >= size ? (uint32_t)number_decode(bytes.data, size, big_endian) : 0;
    return bytes.size >= size;
}

/* The word at the address, or 0. */
static inline uint32_t peek_word(const struct arch *arch, const struct code_viewer *viewer,
                                 uint64_t address) {
    uint32_t word;
    fetch(viewer, address, sizeof word, arch->format.big_endian, &word);
    return word;
}

/* Starts on an instruction of four bytes. */
static inline bool begin_word(const struct arch *arch, const struct code_viewer *viewer,
                              uint64_t address, struct instruction *out, uint32_t *word) {
    *out = (struct instruction){address, sizeof *word};
    return fetch(viewer, address, sizeof *word, arch->format.big_endian, word) && address % 4 == 0;
}

static inline int bits(uint32_t word, int high, int low) {
    return (int)(word >> low & ((UINT32_C(2) << (high - low)) - 1));
}

static inline int bit(uint32_t word, int position) {
    return bits(word, position, position);
}

static inline int64_t signed_bits(uint32_t word, int high, int low) {
    return (int32_t)(word << (31 - high)) >> (31 - high + low);
}

static inline void emit(struct instruction *out, struct effect effect) {
    bool writes_nothing = effect.slot == NO_SLOT && effect.kind != EFFECT_STORE;
    if (!writes_nothing)
        out->effects[out->effect_count++] = effect;
}

static inline void emit_simple(struct instruction *out, int kind, int slot, int base,
                               int64_t offset) {
    emit(out, (struct effect){kind, (int16_t)slot, (int16_t)base, offset});
}

static inline void emit_set(struct instruction *out, int slot, int base, int64_t offset) {
    emit_simple(out, EFFECT_SET, slot, base, offset);
}

static inline void emit_move(struct instruction *out, bool is_load, int slot, int base,
                             int64_t offset) {
    emit_simple(out, is_load ? EFFECT_LOAD : EFFECT_STORE, slot, base, offset);
}

static inline void emit_many(struct instruction *out, bool is_load, uint64_t slots, int base,
                             int64_t offset) {
    emit(out, (struct effect){is_load ? EFFECT_LOAD_MANY : EFFECT_STORE_MANY, 0, (int16_t)base,
                              offset, .slots = (uint32_t)slots});
}

/* Two adjoining words. The base may be one of the two registers. */
static inline void emit_pair(struct instruction *out, bool is_load, int first, int second, int base,
                             int64_t offset, int word_size) {
    if (first != base)
        emit_move(out, is_load, first, base, offset);
    emit_move(out, is_load, second, base, offset + word_size);
    if (first == base)
        emit_move(out, is_load, first, base, offset);
}

static inline void emit_indexed(struct instruction *out, int kind, int slot, int base, int index,
                                int scale) {
    emit(out, (struct effect){kind, (int16_t)slot, (int16_t)base, .index = (int16_t)index,
                              .index_scale = (int8_t)scale});
}

static inline void clobber(struct instruction *out, int slot) {
    if (slot != NO_SLOT)
        out->clobbered_slots |= SLOT_BIT(slot);
}

static inline void go_to(struct instruction *out, enum flow flow, uint64_t target) {
    out->flow = flow;
    out->target = target;
}

static inline void go_through_register(struct instruction *out, enum flow flow) {
    out->flow = flow;
    out->target_kind = TARGET_COMPUTED;
}

/* Through a register that the ABI or the compiler uses for nothing but other functions. */
static inline void go_to_other_function(struct instruction *out) {
    out->flow = FLOW_JUMP;
    out->target_kind = TARGET_SLOT;
}

static inline void return_through(const struct arch *arch, struct instruction *out, int slot) {
    out->flow = FLOW_RETURN;
    if (slot != arch->calls.link_slot)
        emit_set(out, arch->calls.link_slot, slot, 0);
}

/* The branch goes back, and follows a comparison of sp with this register. */
static inline void end_probe_loop(struct instruction *out, int limit_slot) {
    out->ends_probe_loop = out->target < out->address;
    out->probe_limit_slot = limit_slot;
}
