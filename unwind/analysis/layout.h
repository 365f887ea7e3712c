/* Where a frame keeps its caller's registers at one instruction: the outcome of an analysis, in a
 * form that is small and can be compared bytewise. */
#pragma once

#include "cfi/row.h"
#include "unwind/analysis/machine.h"

/* A cfi_rule in terms of slots. All zeros means unknown. */
struct place {
    enum cfi_rule_kind kind;
    int8_t base;
    int16_t addend;
    int32_t offset;
};

/* In a frame with a frame pointer, the CFA can often be had in both ways. */
enum cfa_form {
    CFA_BY_FRAME, /* From any register but sp. */
    CFA_BY_SP,
    CFA_FORMS,
};

struct layout {
    struct place cfa[CFA_FORMS];
    struct place saved[REGISTER_SLOTS]; /* pc's is the return address. */
    /* The register of CFA_BY_FRAME is in no frame record. It may be an ordinary pointer into the
     * frame, which holds only on the path that was taken. */
    int32_t is_loosely_anchored;
};

/* The layout at the machine's present instruction, if it started at the function's entry. */
void layout_since_entry(struct layout *layout, const struct machine *machine);

/* The layout at the machine's first instruction, if it has run to the function's exit. */
void layout_before_exit(struct layout *layout, const struct machine *machine);

/* False if the layout does not have that form. */
bool layout_to_row(const struct layout *layout, enum cfa_form form, const struct arch *arch,
                   struct cfi_row *row);

static inline bool layout_has(const struct layout *layout, enum cfa_form form) {
    return layout->cfa[form].kind != CFI_UNDEFINED;
}

static inline bool layout_is_known(const struct layout *layout) {
    return layout_has(layout, CFA_BY_FRAME) || layout_has(layout, CFA_BY_SP);
}

/* Whether they give the same CFA in a form that both have. */
bool layouts_agree(const struct layout *a, const struct layout *b);
