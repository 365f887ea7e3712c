#include "unwind/analysis/function_map.h"

#include "support/range_index.h"
#include "unwind/analysis/explorer.h"

enum {
    MAX_INSTRUCTIONS = 60000,
    MAX_LAYOUTS = 1024,
};

struct builder {
    struct function_map map;
    struct range_index spans; /* To indexes in `layouts`. */
    GArray *layouts;
    size_t last_layout;
    bool has_body_from_switch;
};

static const struct range *spans_of(const struct function_map *map) {
    return (const struct range *)(map + 1);
}

static const struct layout *layouts_of(const struct function_map *map) {
    return (const struct layout *)(spans_of(map) + map->span_count);
}

static bool is_layout(const struct builder *builder, size_t index, const struct layout *layout) {
    return index < builder->layouts->len &&
           memcmp(&g_array_index(builder->layouts, struct layout, index), layout, sizeof *layout) ==
               0;
}

static void add_span(struct builder *builder, const struct instruction *instruction,
                     const struct layout *layout) {
    size_t index = builder->last_layout;
    if (!is_layout(builder, index, layout)) {
        for (index = 0; index < builder->layouts->len && !is_layout(builder, index, layout);)
            index++;
        if (index == builder->layouts->len)
            g_array_append_vals(builder->layouts, layout, 1);
    }
    builder->last_layout = index;
    struct range *last =
        builder->spans.count ? &builder->spans.ranges[builder->spans.count - 1] : NULL;
    if (last && last->end == instruction->address && last->value == index)
        last->end += instruction->size;
    else
        range_index_add(&builder->spans, instruction->address,
                        instruction->address + instruction->size, index);
}

static int64_t depth_of(const struct layout *layout) {
    return layout_has(layout, CFA_BY_SP) ? layout->cfa[CFA_BY_SP].offset : INT32_MAX;
}

/* The body is as at a switch or, failing that, at the call with the fewest arguments pushed. */
static void note_body(struct builder *builder, const struct arch *arch,
                      const struct instruction *instruction, const struct layout *layout) {
    bool is_switch = is_computed_jump(instruction);
    bool is_call = instruction->flow == FLOW_CALL && !instruction->is_helper_call;
    if (builder->has_body_from_switch || !layout_is_known(layout) ||
        depth_of(layout) <= arch_entry_depth(arch))
        return;
    if (is_switch || (is_call && (!layout_is_known(&builder->map.body) ||
                                  depth_of(layout) < depth_of(&builder->map.body))))
        builder->map.body = *layout;
    builder->has_body_from_switch = is_switch;
}

/* A call's layout is for while it lasts, and a helper's may have used the link register. */
static void find_layout(struct layout *layout, const struct explorer *explorer) {
    const struct machine *machine = &explorer->path->machine;
    struct machine in_call;
    if (explorer->instruction.runs_in_frame) {
        in_call = *machine;
        machine_run(&in_call, &explorer->instruction);
        machine = &in_call;
    }
    layout_since_entry(layout, machine);
}

static void explore(struct builder *builder, const struct code *code, uint64_t entry_address) {
    struct function_map *map = &builder->map;
    struct value entry_sp = value_initial(code->arch->sp_slot);
    SCOPED_EXPLORER explorer;
    explorer_init(&explorer, code, entry_address,
                  (struct explorer_options){MAX_INSTRUCTIONS, .maps_function = true});
    while (builder->layouts->len < MAX_LAYOUTS && explorer_next(&explorer)) {
        const struct instruction *instruction = &explorer.instruction;
        struct value sp = machine_sp(&explorer.path->machine);
        struct layout layout;
        find_layout(&layout, &explorer);
        add_span(builder, instruction, &layout);
        note_body(builder, code->arch, instruction, &layout);
        map->has_dynamic_sp |= !values_related(sp, entry_sp);
        map->has_alloca |= sp.kind == VALUE_DYNAMIC;
        map->has_computed_jump |= is_computed_jump(instruction);
        struct machine at_exit;
        map->has_unknown_tail_call |=
            instruction->flow == FLOW_JUMP && explorer_is_at_exit(&explorer, &at_exit);
    }
    map->has_dynamic_sp |= explorer.has_sp_conflict;
    map->is_partial = explorer.is_out_of_budget || builder->layouts->len == MAX_LAYOUTS;
}

const struct function_map *function_map_of(const struct code *code, uint64_t entry_address) {
    const struct function_map *known = code_recall(code, NOTE_FUNCTION_MAP, entry_address);
    if (known)
        return known;
    g_autoptr(GArray) layouts = g_array_new(false, false, sizeof(struct layout));
    struct builder builder = {.layouts = layouts};
    explore(&builder, code, entry_address);
    range_index_sort(&builder.spans);
    builder.map.span_count = builder.spans.count;
    builder.map.layout_count = layouts->len;
    g_autoptr(GByteArray) note = g_byte_array_new();
    g_byte_array_append(note, (uint8_t *)&builder.map, sizeof builder.map);
    g_byte_array_append(note, (uint8_t *)builder.spans.ranges,
                        builder.spans.count * sizeof(struct range));
    g_byte_array_append(note, (uint8_t *)layouts->data, layouts->len * sizeof(struct layout));
    range_index_deinit(&builder.spans);
    return code_remember(code, NOTE_FUNCTION_MAP, entry_address, note->data, note->len);
}

bool function_map_find(const struct function_map *map, uint64_t address, struct layout *layout) {
    struct range_index spans = {(struct range *)spans_of(map), map->span_count};
    const struct range *span = range_index_find(&spans, address, NULL);
    if (!span || !layout)
        return span != NULL;
    *layout = layouts_of(map)[span->value];
    function_map_allow_for_alloca(map, layout);
    return true;
}

void function_map_allow_for_alloca(const struct function_map *map, struct layout *layout) {
    bool is_anchored = layout->is_loosely_anchored ? map->has_alloca : map->has_dynamic_sp;
    if (is_anchored && layout_has(layout, CFA_BY_FRAME)) {
        layout->cfa[CFA_BY_SP] = (struct place){0};
        layout->is_loosely_anchored = false;
    }
}
