/* Finds a frame's layout from the start of its function, which it looks for by table or symbol and
 * then by searching backward. This covers the code that reaches no exit. */
#pragma once

#include "unwind/analysis/layout.h"
#include "unwind/code.h"

enum entry_trust {
    ENTRY_NOT_FOUND,
    ENTRY_GUESSED, /* The start is doubtful, or no path leads from it to the address. */
    ENTRY_BY_JUMP, /* The address is in a block that other code, whose layout was found, jumps to.
                    */
    ENTRY_PROVEN,
};

/* `is_thorough` allows a search of the whole module for a jump to the address's block. */
enum entry_trust analyse_from_entry(const struct code *code, uint64_t address, bool is_thorough,
                                    struct layout *layout);
