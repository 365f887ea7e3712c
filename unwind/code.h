/* The code of one mapping, and the notes that have been made on it.
 *
 * A module's code is read from its image and addressed as its file numbers it, so its notes serve
 * every target. JIT code is read from the target, at its runtime addresses, and its notes last
 * only as long as the bytes stay the same. Where there are two instruction sets, a code address
 * has the mode in bit 0. */
#pragma once

#include "modules/map/address_map.h"
#include "unwind/arch/arch.h"

struct code {
    struct code_viewer viewer;
    const struct arch *arch;
    struct address_map *map;
    struct mapping *mapping;
    uint64_t bias; /* Runtime address minus code address. */
};

enum note_kind {
    NOTE_RETURN_SITE,
    NOTE_INTERRUPTED_SITE,
    NOTE_ANALYSIS,
    NOTE_ROW,
    NOTE_DESTINATION,
    NOTE_CALLEE,
    NOTE_HIDDEN_POP,
    NOTE_BLOCK_HEADS,
    NOTE_ENTRY,
    NOTE_FUNCTION_MAP,

    NOTE_KINDS,
};

/* Whether a mapping's module is for another architecture, as when an exec has overtaken a walk. Its
 * notes are shared with targets of that one, so they must be neither read nor added to. */
static inline bool code_is_foreign(const struct arch *arch, const struct mapping *mapping) {
    return mapping->image && !arch_is(arch, mapping->image->machine, mapping->image->format);
}

/* The `view` of a code's viewer. */
struct bytes code_view_for_decoder(const struct code_viewer *viewer, uint64_t address);

static inline struct code code_of(const struct arch *arch, struct address_map *map,
                                  struct mapping *mapping) {
    return (struct code){
        {code_view_for_decoder}, arch, map, mapping, mapping->module ? mapping->load_bias : 0};
}

/* The module's image, or NULL for JIT code. */
static inline const struct elf_image *code_image(const struct code *code) {
    return code->mapping->image;
}

/* As code_viewer's `view`. No bytes if the address is not in this code. */
struct bytes code_view(const struct code *code, uint64_t address);

static inline bool code_decode(const struct code *code, uint64_t address,
                               struct instruction *instruction) {
    return code->arch->decode(code->arch, &code->viewer, address, instruction);
}

/* For reading code in a line from an arbitrary address: bytes that are no instruction come back as
 * the shortest padding. Such a reading is nearly always in step after CODE_RUN_UP bytes. */
void code_decode_or_skip(const struct code *code, uint64_t address,
                         struct instruction *instruction);

enum {
    CODE_RUN_UP = 64
};

/* `address`, for the same instruction set as `other`. */
static inline uint64_t code_in_mode(const struct code *code, uint64_t address, uint64_t other) {
    uint64_t mask = arch_mode_mask(code->arch);
    return (address & ~mask) | (other & mask);
}

/* Where to start such a reading: `distance` before the address, but not below zero. */
static inline uint64_t code_before(const struct code *code, uint64_t address, uint64_t distance) {
    return code_in_mode(code, address - MIN(address, distance), address);
}

/* Finds a call that ends just before `return_address`. */
bool code_find_call(const struct code *code, uint64_t return_address, struct instruction *call);

/* A note lasts at least until the request ends. */
const void *code_recall(const struct code *code, enum note_kind kind, uint64_t key);
const void *code_remember(const struct code *code, enum note_kind kind, uint64_t key,
                          const void *note, size_t size);

static inline const struct cfi_row *code_keep_row(const struct code *code,
                                                  const struct cfi_row *row) {
    return code_remember(code, NOTE_ROW, 0, row, cfi_row_size(row));
}
