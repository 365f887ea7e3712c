#include "modules/dwarf/function_index.h"

#include "modules/dwarf/die_walk.h"

#include <dwarf.h>

/* Call 0 is the function itself. A call always comes after its caller. */
struct function_calls {
    GArray *calls;
    struct range_index ranges; /* To indexes in `calls`. */
};

/* Before DWARF 5, gcc may open an inlined call's list with an empty range at its entry. At the
 * start of the unit that is two zeros, which also end a list. Returns where the rest is, or 0. */
static ptrdiff_t skip_false_end(Dwarf_Die *die, uint64_t range_base, Dwarf_Addr *base) {
    Dwarf_Half version;
    uint8_t address_size;
    Dwarf_Attribute entry;
    Dwarf_Addr entry_address;
    Dwarf_Addr start;
    Dwarf_Addr end;
    if (!dwarf_hasattr(die, DW_AT_GNU_entry_view) || !dwarf_hasattr(die, DW_AT_ranges) ||
        dwarf_cu_info(die->cu, &version, NULL, NULL, NULL, NULL, &address_size, NULL) != 0 ||
        version >= 5 || dwarf_ranges(die, 0, base, &start, &end) != 0 ||
        dwarf_formaddr(dwarf_attr(die, DW_AT_entry_pc, &entry), &entry_address) != 0 ||
        entry_address != (*base ? *base : range_base))
        return 0;
    return (ptrdiff_t)die_number(die, DW_AT_ranges) + 2 * address_size;
}

bool die_add_ranges(Dwarf_Die *die, const struct elf_image *image, uint64_t range_base,
                    struct range_index *ranges, uint64_t value) {
    bool is_list = range_base && dwarf_hasattr(die, DW_AT_ranges);
    Dwarf_Addr base = 0;
    Dwarf_Addr start;
    Dwarf_Addr end;
    ptrdiff_t next = skip_false_end(die, range_base, &base);
    while ((next = dwarf_ranges(die, next, &base, &start, &end)) > 0) {
        uint64_t shift = is_list && base == 0 ? range_base : 0;
        if (elf_image_is_code(image, start + shift))
            range_index_add(ranges, start + shift, end + shift, value);
    }
    return next == 0;
}

static void add_ranges(struct function_index *index, struct die_walk *walk,
                       struct range_index *ranges, uint64_t value) {
    if (walk->summary.has_code)
        index->is_damaged |=
            !die_add_ranges(&walk->die, index->image, index->range_base, ranges, value);
}

/* Nearly all functions are at the top or in namespaces. Types and function bodies hold far more
 * DIEs, so those that can be leapt over are entered only once an address has been missed. */
static void index_functions(struct function_index *index) {
    index->size -= range_index_size(&index->functions);
    index->functions.count = 0;
    struct die_walk walk;
    die_walk_init(&walk, index->layouts, &index->unit);
    bool enter = true;
    bool has_leapt = false;
    for (Dwarf_Die *die; (die = die_walk_next(&walk, enter));) {
        uint32_t tag = walk.summary.tag;
        if (tag == DW_TAG_subprogram)
            add_ranges(index, &walk, &index->functions, dwarf_dieoffset(die));
        enter = index->has_nested_functions || tag == DW_TAG_namespace || tag == DW_TAG_module ||
                !walk.summary.sibling;
        has_leapt |= !enter;
    }
    index->has_nested_functions = !has_leapt;
    range_index_sort(&index->functions);
    index->is_damaged |= die_walk_is_damaged(&walk);
    index->size += range_index_size(&index->functions);
}

void function_index_init(struct function_index *index, Dwarf_Die *unit, struct die_layouts *layouts,
                         const struct elf_image *image, uint64_t range_base) {
    *index = (struct function_index){
        .unit = *unit, .layouts = layouts, .image = image, .range_base = range_base};
    index_functions(index);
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

static struct function_calls *index_calls(struct function_index *index, Dwarf_Off offset) {
    struct function_calls *calls = g_new0(struct function_calls, 1);
    calls->calls = g_array_new(false, false, sizeof(struct call));
    struct call call = {0};
    dwarf_offdie(dwarf_cu_getdwarf(index->unit.cu), offset, &call.die);
    g_array_append_val(calls->calls, call);

    uint32_t call_at_depth[MAX_DIE_DEPTH];
    call_at_depth[0] = 0;
    struct die_walk walk;
    die_walk_init(&walk, index->layouts, &call.die);
    bool enter = true;
    for (Dwarf_Die *die; (die = die_walk_next(&walk, enter));) {
        uint32_t tag = walk.summary.tag;
        call_at_depth[walk.depth] = call_at_depth[walk.depth - 1];
        if (tag == DW_TAG_inlined_subroutine) {
            call = (struct call){*die, calls->calls->len - call_at_depth[walk.depth]};
            call_at_depth[walk.depth] = calls->calls->len;
            add_ranges(index, &walk, &calls->ranges, calls->calls->len);
            g_array_append_val(calls->calls, call);
        }
        enter = tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
        if (enter && die_walk_is_at_floor(&walk))
            g_array_index(calls->calls, struct call, call_at_depth[walk.depth]).hides_calls = true;
    }
    range_index_sort(&calls->ranges);
    index->is_damaged |= die_walk_is_damaged(&walk);
    index->size +=
        sizeof *calls + calls->calls->len * sizeof call + range_index_size(&calls->ranges);
    return calls;
}

/* DIEs come after their parents, so the last that holds an address is the innermost. */
static uint64_t last_holder(const struct range_index *ranges, uint64_t elf_address) {
    const struct range *last = range_index_find_highest(ranges, elf_address);
    return last ? last->value : 0;
}

struct call *function_index_find(struct function_index *index, uint64_t elf_address,
                                 bool is_in_function) {
    Dwarf_Off function = last_holder(&index->functions, elf_address);
    if (!function && is_in_function && !index->has_nested_functions) {
        index->has_nested_functions = true;
        index_functions(index);
        function = last_holder(&index->functions, elf_address);
    }
    if (!function)
        return NULL;
    struct function_calls *calls = address_table_get(&index->calls, function);
    if (!calls) {
        calls = index_calls(index, function);
        address_table_put(&index->calls, function, calls);
    }
    return &g_array_index(calls->calls, struct call, last_holder(&calls->ranges, elf_address));
}
