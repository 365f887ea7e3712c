/* A row: how to get the caller's registers at one range of addresses. Every table format yields
 * this type, and one evaluator (unwind/evaluate.c) runs it.
 *
 * A column is a DWARF register number. The CFA is the caller's stack pointer at the call. */
#pragma once

#include "support/cursor.h"

enum {
    CFI_MAX_RULES = 96
};

enum __attribute__((packed)) cfi_rule_kind {
    CFI_UNDEFINED,        /* The value is lost. */
    CFI_SAME_VALUE,       /* The register is untouched. */
    CFI_AT_CFA,           /* Saved in memory at CFA + offset. */
    CFI_CFA_PLUS,         /* The value is CFA + offset. */
    CFI_REGISTER_PLUS,    /* The value is register `base` + offset. */
    CFI_AT_REGISTER,      /* The value is the word at register `base` + offset, plus `addend`. */
    CFI_AT_EXPRESSION,    /* Saved in memory at the address that the expression gives. */
    CFI_VALUE_EXPRESSION, /* The value is what the expression gives. */
};

struct cfi_rule {
    enum cfi_rule_kind kind;
    uint16_t column;
    uint16_t base;
    int16_t addend;
    int64_t offset;
    struct bytes expression; /* Points into the table's section. */
};

enum cfi_source {
    CFI_SOURCE_EH_FRAME,
    CFI_SOURCE_DEBUG_FRAME,
    CFI_SOURCE_EHABI, /* Such a row may span several functions, and holds only in their bodies. */
    CFI_SOURCE_ANALYSIS,
    CFI_SOURCE_SIGNAL,
};

struct cfi_row {
    uint64_t start; /* The ELF addresses that the row holds for. */
    uint64_t end;
    uint64_t function_start;
    uint64_t function_end;
    struct cfi_rule cfa;
    enum cfi_source source;
    uint16_t return_column;
    uint16_t rule_count;
    bool signal_frame; /* The caller was interrupted: its pc is no return address. */
    /* Flipped by opcode 0x2d. That is DW_CFA_GNU_window_save on SPARC and negate_ra_state on
     * AArch64, so its meaning is left to the architecture. */
    bool vendor_state;
    struct cfi_rule rules[CFI_MAX_RULES]; /* Only columns that have a rule, in no order. */
};

/* The bytes of `row` that are in use. Stored rows are cut to this size. */
static inline size_t cfi_row_size(const struct cfi_row *row) {
    return offsetof(struct cfi_row, rules) + row->rule_count * sizeof *row->rules;
}

/* NULL if the column has no rule, which leaves it to the ABI. */
const struct cfi_rule *cfi_row_rule(const struct cfi_row *row, unsigned column);

/* Adds or replaces the rule for `rule.column`. False if the row is full. */
bool cfi_row_set(struct cfi_row *row, struct cfi_rule rule);
void cfi_row_unset(struct cfi_row *row, unsigned column);
