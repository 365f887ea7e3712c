/* 32-bit ARM, and the operations that its two instruction sets both have. Slots are the register
 * numbers. */
#pragma once

#include "unwind/arch/decoding.h"

enum {
    ARM_THUMB_FP = 7,
    ARM_FP = 11,
    ARM_IP,
    ARM_SP,
    ARM_LR,
    ARM_PC,
    ARM_CPSR,
};

struct arm_decoding {
    const struct arch *arch;
    const struct code_viewer *viewer;
    struct instruction *out;
    uint64_t pc; /* What pc reads as, when it is a base. */
};

struct arm_access {
    bool is_load;
    int base;
    int64_t offset;
    bool is_indexed_after; /* The access is at the base itself. */
    bool writes_back;
};

/* `to` = `from` + `amount`. Either may be pc, and `from` NO_SLOT. */
void arm_add(const struct arm_decoding *decoding, int to, int from, int64_t amount);

/* The same by a register. `sign` is 1 or -1. */
void arm_add_register(const struct arm_decoding *decoding, int to, int from, int index, int sign);

/* Writes anything to a register. To pc, that is a jump. */
void arm_write(const struct arm_decoding *decoding, int to);

/* A word, or two. A slot is NO_SLOT for an access that moves no whole register. */
void arm_move(const struct arm_decoding *decoding, struct arm_access access, int slot);
void arm_move_pair(const struct arm_decoding *decoding, struct arm_access access, int first,
                   int second);

/* These two take a whole instruction, with Thumb's first half on top, as both sets have it alike.
 */
void arm_move_many(const struct arm_decoding *decoding, uint32_t word);
void arm_coprocessor(const struct arm_decoding *decoding, uint32_t word);

void arm_move_half(const struct arm_decoding *decoding, int to, bool is_top, uint32_t half);
void arm_branch_exchange(const struct arm_decoding *decoding, int target, bool links);
void arm_enter_kernel(const struct arm_decoding *decoding);

instruction_decoder arm_decode;
instruction_decoder thumb_decode;
