#include "unwind/analysis/entry.h"

#include "unwind/analysis/callee.h"
#include "unwind/analysis/entry_test.h"
#include "unwind/analysis/explorer.h"
#include "unwind/analysis/function_map.h"

enum {
    FENCE = 64 << 10,
    MAX_FUNCTIONS_PASSED = 3, /* A shrink-wrapped function can have several prologues. */
    MAX_BLOCK_INSTRUCTIONS = 1000,
};

struct search {
    const struct code *code;
    uint64_t address;
    uint64_t block; /* The nearest head before the address that no call returns to. */
    const struct function_map *nearest;
    size_t functions_passed;
    struct layout guess;
};

/* For code that only a switch or an exception leads to: it starts with the body's layout. */
static bool guess_from_body(const struct search *search, const struct function_map *map,
                            struct layout *layout) {
    *layout = map->body;
    if (layout_has(layout, CFA_BY_FRAME) || !layout_is_known(layout)) {
        layout->cfa[CFA_BY_SP] = map->has_dynamic_sp ? (struct place){0} : layout->cfa[CFA_BY_SP];
        if (!layout_has(layout, CFA_BY_SP))
            return layout_is_known(layout);
    }
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, search->code, search->block,
                  (struct explorer_options){MAX_BLOCK_INSTRUCTIONS, .maps_function = true});
    while (explorer_next(&explorer)) {
        struct value sp = machine_sp(&explorer.path->machine);
        if (explorer.instruction.address != search->address)
            continue;
        layout->cfa[CFA_BY_SP].offset -= (int32_t)sp.offset;
        return values_related(sp, value_initial(search->code->arch->sp_slot)) && sp.offset <= 0;
    }
    return false;
}

static bool call_returns_to(const struct code *code, uint64_t address) {
    struct instruction call;
    return !code_find_call(code, address, &call) ||
           callee_study(code, &call).outcome != CALLEE_NEVER_RETURNS;
}

/* True if it has found the layout for certain. */
static bool consider(struct search *search, uint64_t head, bool follows_call,
                     struct layout *layout) {
    if (!search->block && !(follows_call && call_returns_to(search->code, head)))
        search->block = head;
    enum entry_verdict verdict = entry_verdict_of(search->code, head);
    if (verdict == ENTRY_REFUTED ||
        (verdict == ENTRY_POSSIBLE && follows_call && search->block != head))
        return false;
    const struct function_map *map = function_map_of(search->code, head);
    if (function_map_find(map, search->address, layout) && layout_is_known(layout)) {
        if (verdict != ENTRY_POSSIBLE)
            return true;
        search->guess = *layout;
    } else if (verdict == ENTRY_FRAMED || layout_is_known(&map->body)) {
        search->nearest = search->nearest ? search->nearest : map;
        search->functions_passed++;
    }
    return false;
}

static bool search_backward(struct search *search, uint64_t lowest, struct layout *layout) {
    uint64_t chunk = search->address - search->address % HEADS_CHUNK_SIZE;
    for (; code_view(search->code, MIN(chunk + HEADS_CHUNK_SIZE - 1, search->address)).size > 0;
         chunk -= HEADS_CHUNK_SIZE) {
        const struct block_heads *heads = block_heads_of(search->code, chunk);
        for (size_t i = heads->count; i-- > 0;) {
            uint64_t head = chunk + heads->heads[i].offset;
            if (head < lowest || search->functions_passed == MAX_FUNCTIONS_PASSED)
                return false;
            if (head <= search->address &&
                consider(search, head, heads->heads[i].follows_call, layout))
                return true;
        }
        if (chunk <= lowest)
            break;
    }
    return false;
}

/* 0 if no symbol gives it. A cold part has a symbol too, but is entered with a frame. */
static uint64_t start_by_symbol(const struct code *code, uint64_t address) {
    uint64_t start = 0;
    g_autofree char *name =
        code->mapping->module ? module_symbol(code->mapping->module, address, &start) : NULL;
    return name && !strstr(name, ".cold") ? start : 0;
}

enum entry_trust analyse_from_entry(const struct code *code, uint64_t address,
                                    struct layout *layout) {
    struct search search = {code, address};
    uint64_t start = start_by_symbol(code, address);
    if (start) {
        search.nearest = function_map_of(code, start);
        if (function_map_find(search.nearest, address, layout))
            return !layout_is_known(layout)                         ? ENTRY_NOT_FOUND
                   : entry_verdict_of(code, start) == ENTRY_REFUTED ? ENTRY_GUESSED
                                                                    : ENTRY_PROVEN;
    }
    if (search_backward(&search, MAX(start, address - MIN(address, FENCE)), layout))
        return ENTRY_PROVEN;
    bool has_guess = layout_is_known(&search.guess);
    if (search.nearest && search.block && (search.nearest->has_computed_jump || !has_guess) &&
        guess_from_body(&search, search.nearest, layout))
        return ENTRY_GUESSED;
    *layout = search.guess;
    return has_guess ? ENTRY_GUESSED : ENTRY_NOT_FOUND;
}
