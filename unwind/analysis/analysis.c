#include "unwind/analysis/analysis.h"

#include "modules/elf/elf_symbol.h"
#include "unwind/analysis/entry.h"
#include "unwind/analysis/entry_verdict.h"
#include "unwind/analysis/explorer.h"
#include "unwind/analysis/forward.h"
#include "unwind/analysis/function_map.h"

enum {
    MAX_ENTRY_POINT_SIZE = 512
};

static void add(struct analysis *analysis, const struct code *code, uint64_t address,
                const struct layout *layout, enum candidate_trust trust) {
    for (int i = 0; i < CFA_FORMS && analysis->count < MAX_CANDIDATES; i++) {
        enum cfa_form form = layout->is_loosely_anchored ? CFA_FORMS - 1 - i : i;
        struct cfi_row row;
        if (!layout_to_row(layout, form, code->arch, &row))
            continue;
        row.start = code_in_mode(code, address, 0);
        row.end = row.start + 1;
        bool is_loose = layout->is_loosely_anchored && form == CFA_BY_FRAME;
        analysis->candidates[analysis->count++] =
            (struct candidate){code_keep_row(code, &row), is_loose ? TRUST_GUESS : trust};
    }
}

/* A library's entry point may be any code at all, and the vDSO's is a function. */
static bool is_program(const struct elf_image *image) {
    return image->type == ET_EXEC || elf_image_segment_of_type(image, PT_INTERP) ||
           !elf_image_dynamic(image, DT_NEEDED);
}

static bool is_entry_point(const struct code *code, uint64_t address) {
    const struct elf_image *image = code_image(code);
    uint64_t entry = image ? elf_code_address(image, image->entry_address) : 0;
    if (!entry || address - entry >= MAX_ENTRY_POINT_SIZE || !is_program(image) ||
        entry_verdict_of(code, entry) > ENTRY_POSSIBLE)
        return false;
    struct instruction instruction;
    for (uint64_t next = entry; code_decode(code, next, &instruction); next += instruction.size) {
        if (instruction_holds(&instruction, address))
            return true;
        /* The loader goes on after its first call; after musl's comes another function. */
        bool goes_on = instruction.flow == FLOW_CALL
                           ? instruction.is_helper_call ||
                                 entry_verdict_of(code, next + instruction.size) == ENTRY_REFUTED
                           : instruction.flow == FLOW_NEXT || instruction.flow == FLOW_BRANCH;
        if (!goes_on)
            return false;
    }
    return false;
}

static void entry_layout(const struct arch *arch, struct layout *layout) {
    struct machine machine;
    machine_init(&machine, arch);
    layout_since_entry(layout, &machine);
}

/* The head of a PLT saves the link register and jumps to the loader, which is thus no tail call.
 * The rest has no frame, even where the loader has written other code than the file holds. */
static bool analyse_plt(struct analysis *analysis, const struct code *code, uint64_t address) {
    const struct elf_image *image = code_image(code);
    const struct elf_section *section =
        image && arch_has_link_register(code->arch) ? elf_image_code_section(image, address) : NULL;
    if (!section || strcmp(section->name, ".plt") != 0)
        return false;
    struct layout layout;
    if (!function_map_find(function_map_of(code, section->elf_address), address, &layout))
        entry_layout(code->arch, &layout);
    add(analysis, code, address, &layout, TRUST_CERTAIN);
    return true;
}

static void analyse(struct analysis *analysis, const struct code *code, uint64_t address) {
    /* When the two disagree, forward goes first if its doubt is below this. */
    static const unsigned doubt_limits[] = {[ENTRY_NOT_FOUND] = UINT_MAX,
                                            [ENTRY_GUESSED] = DOUBT_GUESS,
                                            [ENTRY_BY_JUMP] = DOUBT_PADDED_CALL,
                                            [ENTRY_PROVEN] = 1};
    struct layout forward;
    struct layout from_entry;
    unsigned doubt;
    bool has_forward = analyse_forward(code, address, &forward, &doubt);
    enum entry_trust entry_trust =
        analyse_from_entry(code, address, doubt >= DOUBT_PADDED_CALL, &from_entry);
    bool is_proven = entry_trust == ENTRY_PROVEN;
    if (has_forward && entry_trust != ENTRY_NOT_FOUND && layouts_agree(&forward, &from_entry)) {
        /* Only a return shows that a routine was called with a link register of its own. */
        if (doubt == 0 && forward.saved[code->arch->pc_slot].kind == CFI_REGISTER_PLUS)
            from_entry.saved[code->arch->pc_slot] = forward.saved[code->arch->pc_slot];
        /* From a proven start, the saved registers are right halfway through a prologue too. */
        bool prefers_entry = is_proven || doubt >= DOUBT_GUESS;
        add(analysis, code, address, prefers_entry ? &from_entry : &forward,
            is_proven || doubt < DOUBT_PADDED_CALL ? TRUST_CERTAIN : TRUST_LIKELY);
        if (!prefers_entry && layout_has(&from_entry, CFA_BY_FRAME))
            add(analysis, code, address, &from_entry, TRUST_GUESS);
        return;
    }
    enum candidate_trust forward_trust = doubt >= DOUBT_GUESS ? TRUST_GUESS : TRUST_LIKELY;
    bool is_forward_first = doubt < doubt_limits[entry_trust];
    if (is_forward_first)
        add(analysis, code, address, &forward,
            doubt == 0 && !is_proven ? TRUST_CERTAIN : forward_trust);
    if (entry_trust != ENTRY_NOT_FOUND)
        add(analysis, code, address, &from_entry,
            entry_trust >= ENTRY_BY_JUMP ? TRUST_LIKELY : TRUST_GUESS);
    if (has_forward && !is_forward_first)
        add(analysis, code, address, &forward, forward_trust);
}

const struct analysis *analysis_of(const struct code *code, uint64_t address) {
    const struct analysis *known = code_recall(code, NOTE_ANALYSIS, address);
    if (known)
        return known;
    struct analysis analysis = {.is_outermost = is_entry_point(code, address)};
    if (!analysis.is_outermost && !analyse_plt(&analysis, code, address))
        analyse(&analysis, code, address);
    return code_remember(code, NOTE_ANALYSIS, address, &analysis, sizeof analysis);
}

void analysis_entry_row(const struct arch *arch, struct cfi_row *row) {
    struct layout layout;
    entry_layout(arch, &layout);
    layout_to_row(&layout, CFA_BY_SP, arch, row);
}
