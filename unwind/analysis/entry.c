#include "unwind/analysis/entry.h"

#include "unwind/analysis/block_heads.h"
#include "unwind/analysis/callee.h"
#include "unwind/analysis/entry_verdict.h"
#include "unwind/analysis/explorer.h"
#include "unwind/analysis/function_map.h"

enum {
    FENCE = 64 << 10,
    NEARBY = 16 << 10,
    MAX_FUNCTIONS_PASSED = 3, /* A shrink-wrapped function can have several prologues. */
    MAX_BLOCK_INSTRUCTIONS = 1000,
    MAX_JUMPS_BACK = 2,
    MAX_JUMP_DISTANCE = 64 << 20,
};

struct search {
    const struct code *code;
    uint64_t address;
    uint64_t block; /* The nearest head before the address that no call returns to. */
    const struct function_map *nearest;
    size_t functions_passed;
    struct layout guess;
};

/* Moves `layout`, which holds at the head of the block, on to the address. */
static bool carry_through_block(const struct search *search, struct layout *layout) {
    if (!layout_has(layout, CFA_BY_SP))
        return layout_is_known(layout);
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, search->code, search->block,
                  (struct explorer_options){MAX_BLOCK_INSTRUCTIONS, .maps_function = true});
    bool is_reached = false;
    while (!is_reached && explorer_next(&explorer))
        is_reached = instruction_holds(&explorer.instruction, search->address);
    struct value sp =
        is_reached ? machine_sp(&explorer.path->machine) : (struct value){VALUE_UNKNOWN};
    struct place *cfa = &layout->cfa[CFA_BY_SP];
    if (values_related(sp, value_initial(search->code->arch->sp_slot)) && sp.offset < cfa->offset)
        cfa->offset -= (int32_t)sp.offset;
    else
        *cfa = (struct place){0};
    return layout_is_known(layout);
}

/* Code that only a switch or an exception leads to starts with the layout of the function's body.
 */
static bool guess_from_body(const struct search *search, struct layout *layout) {
    *layout = search->nearest->body;
    function_map_allow_for_alloca(search->nearest, layout);
    return carry_through_block(search, layout);
}

static uint64_t find_jump_nearby(const struct code *code, uint64_t block) {
    struct instruction jump;
    for (uint64_t address = code_before(code, block, NEARBY); address < block + NEARBY;
         address += jump.size) {
        code_decode_or_skip(code, address, &jump);
        if ((jump.flow == FLOW_JUMP || jump.flow == FLOW_BRANCH) && jump.target == block)
            return address;
    }
    return 0;
}

/* The address of a jump to the block, or 0. */
static uint64_t find_jump_to(const struct code *code, uint64_t block) {
    if (block && !code->arch->find_jump)
        return find_jump_nearby(code, block);
    const struct elf_image *image = code_image(code);
    const struct elf_segment *segment = image && block ? elf_image_segment_at(image, block) : NULL;
    if (!segment)
        return 0;
    uint64_t start = MAX(segment->elf_address, block - MIN(block, MAX_JUMP_DISTANCE));
    struct bytes bytes = code_view(code, start);
    bytes.size = MIN(bytes.size, block - start + MAX_JUMP_DISTANCE);
    size_t offset = code->arch->find_jump(bytes, start, block);
    return offset < bytes.size ? start + offset : 0;
}

static bool call_returns_to(const struct code *code, uint64_t address) {
    struct instruction call;
    return !code_find_call(code, address, &call) ||
           callee_study(code, &call).outcome != CALLEE_NEVER_RETURNS;
}

/* True if it has found the layout for certain. */
static bool consider(struct search *search, uint64_t head, enum head_kind kind,
                     struct layout *layout) {
    bool follows_call = kind == HEAD_AFTER_CALL;
    if (!search->block && kind != HEAD_OF_PROLOGUE &&
        !(follows_call && call_returns_to(search->code, head)))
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
    } else if (verdict == ENTRY_FRAMED) {
        search->nearest = search->nearest ? search->nearest : map;
        search->functions_passed++;
    }
    return false;
}

static bool search_backward(struct search *search, uint64_t lowest, struct layout *layout) {
    uint64_t chunk = search->address - search->address % HEADS_CHUNK_SIZE;
    for (; code_view(search->code, MIN(chunk + HEADS_CHUNK_SIZE - 1, search->address)).size > 0;
         chunk -= HEADS_CHUNK_SIZE) {
        const struct block_heads *heads =
            block_heads_of(search->code, code_in_mode(search->code, chunk, search->address));
        for (size_t i = heads->count; i-- > 0;) {
            uint64_t head = chunk + heads->heads[i].offset;
            if (head < lowest || search->functions_passed == MAX_FUNCTIONS_PASSED)
                return false;
            if (head <= search->address && consider(search, head, heads->heads[i].kind, layout))
                return true;
        }
        if (chunk <= lowest)
            break;
    }
    return false;
}

/* 0 unless a table or a symbol gives it. A cold part has those too, but is entered with a frame. */
static uint64_t stated_start(const struct code *code, uint64_t address) {
    const struct cfi_row *row =
        code->mapping->module ? module_table_row(code->mapping->module, address) : NULL;
    uint64_t start = row ? code_in_mode(code, row->function_start, address) : 0;
    if (row && entry_verdict_of(code, start) >= ENTRY_FRAMELESS)
        return start;
    g_autofree char *name =
        code->mapping->module ? module_symbol(code->mapping->module, address, &start) : NULL;
    return name && !strstr(name, ".cold") ? code_in_mode(code, start, address) : 0;
}

/* From a start that has a path to the address. */
static enum entry_trust search_start(struct search *search, struct layout *layout) {
    const struct code *code = search->code;
    uint64_t start = stated_start(code, search->address);
    search->nearest = start ? function_map_of(code, start) : NULL;
    if (start && function_map_find(search->nearest, search->address, layout)) {
        if (!layout_is_known(layout))
            return ENTRY_NOT_FOUND;
        return entry_verdict_of(code, start) == ENTRY_REFUTED ? ENTRY_GUESSED : ENTRY_PROVEN;
    }
    uint64_t lowest = MAX(start, search->address - MIN(search->address, FENCE));
    return search_backward(search, lowest, layout) ? ENTRY_PROVEN : ENTRY_NOT_FOUND;
}

static bool guess(const struct search *search, struct layout *layout) {
    bool has_guess = layout_is_known(&search->guess);
    if (search->nearest && search->block && (search->nearest->has_computed_jump || !has_guess) &&
        guess_from_body(search, layout))
        return true;
    *layout = search->guess;
    return has_guess;
}

enum entry_trust analyse_from_entry(const struct code *code, uint64_t address, bool is_thorough,
                                    struct layout *layout) {
    struct search searches[1 + MAX_JUMPS_BACK] = {{code, address}};
    enum entry_trust trust = search_start(&searches[0], layout);
    if (trust != ENTRY_NOT_FOUND)
        return trust;
    /* A cold part lies far from its function, which is found by the jump that leads to it. */
    size_t count = 0;
    bool is_found = false;
    for (uint64_t jump; is_thorough && !is_found && count < MAX_JUMPS_BACK &&
                        (jump = find_jump_to(code, searches[count].block));) {
        searches[++count] = (struct search){code, jump};
        is_found = search_start(&searches[count], layout) != ENTRY_NOT_FOUND;
    }
    is_found = is_found || (count > 0 && guess(&searches[count], layout));
    while (is_found && count > 0)
        is_found = carry_through_block(&searches[--count], layout);
    if (is_found)
        return ENTRY_BY_JUMP;
    return guess(&searches[0], layout) ? ENTRY_GUESSED : ENTRY_NOT_FOUND;
}
