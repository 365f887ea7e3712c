#include "modules/function_index.h"

#include <dwarf.h>

enum {
    MAX_DIE_DEPTH = 2 * MAX_INLINE_DEPTH,
};

struct call {
    Dwarf_Off offset;
    size_t parent;
};

/* Call 0 is the function itself. A call always comes after its parent. */
struct function_calls {
    GArray *calls;
    struct range_index ranges; /* To indexes in `calls`. */
};

/* Visits the DIEs below a root, parents first. */
struct die_walk {
    Dwarf_Die path[MAX_DIE_DEPTH];
    size_t depth;
    bool *is_damaged;
};

static bool walk_step(struct die_walk *walk, bool enter) {
    Dwarf_Die *path = walk->path;
    if (enter && walk->depth + 1 < MAX_DIE_DEPTH) {
        int status = dwarf_child(&path[walk->depth], &path[walk->depth + 1]);
        *walk->is_damaged |= status < 0;
        if (status == 0) {
            walk->depth++;
            return true;
        }
    }
    for (; walk->depth > 0; walk->depth--) {
        int status = dwarf_siblingof(&path[walk->depth], &path[walk->depth]);
        *walk->is_damaged |= status < 0;
        if (status == 0)
            return true;
    }
    return false;
}

bool die_add_ranges(Dwarf_Die *die, const struct elf_image *image, uint64_t range_base,
                    struct range_index *ranges, uint64_t value) {
    bool is_list = range_base && dwarf_hasattr(die, DW_AT_ranges);
    Dwarf_Addr base = 0;
    Dwarf_Addr start;
    Dwarf_Addr end;
    ptrdiff_t next = 0;
    while ((next = dwarf_ranges(die, next, &base, &start, &end)) > 0) {
        uint64_t shift = is_list && base == 0 ? range_base : 0;
        if (elf_image_is_code(image, start + shift))
            range_index_add(ranges, start + shift, end + shift, value);
    }
    return next == 0;
}

static void add_ranges(struct function_index *index, Dwarf_Die *die, struct range_index *ranges,
                       uint64_t value) {
    if (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges))
        index->is_damaged |= !die_add_ranges(die, index->image, index->range_base, ranges, value);
}

/* Nearly all functions are at the top or in namespaces. Types and function bodies hold far more
 * DIEs, so they are entered only once an address has been missed. */
static void index_functions(struct function_index *index) {
    index->functions.count = 0;
    struct die_walk walk;
    walk.path[0] = index->unit;
    walk.depth = 0;
    walk.is_damaged = &index->is_damaged;
    for (bool enter = true; walk_step(&walk, enter);) {
        Dwarf_Die *die = &walk.path[walk.depth];
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram)
            add_ranges(index, die, &index->functions, dwarf_dieoffset(die));
        enter = index->has_nested_functions || tag == DW_TAG_namespace || tag == DW_TAG_module;
    }
    range_index_sort(&index->functions);
}

void function_index_init(struct function_index *index, Dwarf_Die *unit,
                         const struct elf_image *image, uint64_t range_base) {
    *index = (struct function_index){.unit = *unit, .image = image, .range_base = range_base};
    index_functions(index);
    index->size = range_index_size(&index->functions);
}

void function_index_deinit(struct function_index *index) {
    for (size_t i = 0; i < index->calls.capacity; i++) {
        struct function_calls *calls = index->calls.slots[i].value;
        if (calls) {
            g_array_unref(calls->calls);
            range_index_deinit(&calls->ranges);
            g_free(calls);
        }
    }
    address_table_deinit(&index->calls);
    range_index_deinit(&index->functions);
}

static struct function_calls *index_calls(struct function_index *index, Dwarf_Die *function) {
    struct function_calls *calls = g_new0(struct function_calls, 1);
    calls->calls = g_array_new(false, false, sizeof(struct call));
    struct call call = {.offset = dwarf_dieoffset(function)};
    g_array_append_val(calls->calls, call);

    size_t call_at_depth[MAX_DIE_DEPTH];
    call_at_depth[0] = 0;
    struct die_walk walk;
    walk.path[0] = *function;
    walk.depth = 0;
    walk.is_damaged = &index->is_damaged;
    for (bool enter = true; walk_step(&walk, enter);) {
        Dwarf_Die *die = &walk.path[walk.depth];
        int tag = dwarf_tag(die);
        call_at_depth[walk.depth] = call_at_depth[walk.depth - 1];
        if (tag == DW_TAG_inlined_subroutine) {
            call = (struct call){dwarf_dieoffset(die), call_at_depth[walk.depth]};
            call_at_depth[walk.depth] = calls->calls->len;
            add_ranges(index, die, &calls->ranges, calls->calls->len);
            g_array_append_val(calls->calls, call);
        }
        enter = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
    }
    range_index_sort(&calls->ranges);
    index->size +=
        sizeof *calls + calls->calls->len * sizeof call + range_index_size(&calls->ranges);
    return calls;
}

/* DIEs come after their parents, so the last that holds an address is the innermost. */
static uint64_t last_holder(const struct range_index *ranges, uint64_t elf_address) {
    const struct range *last = range_index_find_highest(ranges, elf_address);
    return last ? last->value : 0;
}

size_t function_index_find(struct function_index *index, uint64_t elf_address,
                           Dwarf_Die chain[MAX_INLINE_DEPTH]) {
    Dwarf_Off function = last_holder(&index->functions, elf_address);
    if (!function && !index->has_nested_functions) {
        index->has_nested_functions = true;
        index_functions(index);
        function = last_holder(&index->functions, elf_address);
    }
    Dwarf *dwarf = dwarf_cu_getdwarf(index->unit.cu);
    Dwarf_Die function_die;
    if (!function || !dwarf_offdie(dwarf, function, &function_die))
        return 0;
    struct function_calls *calls = address_table_get(&index->calls, function);
    if (!calls) {
        calls = index_calls(index, &function_die);
        address_table_put(&index->calls, function, calls);
    }
    size_t count = 0;
    size_t number = last_holder(&calls->ranges, elf_address);
    while (number != 0 && count < MAX_INLINE_DEPTH - 1) {
        const struct call *call = &g_array_index(calls->calls, struct call, number);
        count += dwarf_offdie(dwarf, call->offset, &chain[count]) != NULL;
        number = call->parent;
    }
    chain[count] = function_die;
    return count + 1;
}
