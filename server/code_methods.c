#include "protocol/module_json.h"
#include "protocol/view.h"
#include "server/methods.h"
#include "support/range_index.h"
#include "unwind/analysis/analysis.h"

static void add_module(void *list, const struct mapping *mapping,
                       const struct module_report *report) {
    cJSON_AddItemToArray(list, module_json(mapping, report));
}

bool run_modules(struct method_call *call, struct error *error) {
    (void)error;
    cJSON *result = cJSON_CreateObject();
    address_map_visit_modules(call->target->map, add_module,
                              cJSON_AddArrayToObject(result, "modules"));
    json_append_tree(call->out, result);
    return true;
}

/* In order of address, so that one unit's tables stay in the processor's cache. */
static struct source_frames *name_all(struct address_map *map, const struct frame *frames,
                                      size_t count, enum symbol_level level) {
    struct range_index order = {0};
    for (size_t i = 0; i < count; i++)
        range_index_add(&order, frames[i].mapping ? frames[i].pc : 0, UINT64_MAX, i);
    range_index_sort(&order);
    struct source_frames *names = g_new0(struct source_frames, count);
    for (size_t rank = 0; rank < order.count; rank++) {
        size_t i = order.ranges[rank].value;
        names[i] = address_map_names(map, frames[i].mapping, frames[i].pc, level);
    }
    range_index_deinit(&order);
    return names;
}

static void append_symbolized(const struct method_call *call, const struct frame *frame,
                              struct source_frames list) {
    GString *out = call->out;
    g_string_append_c(out, '{');
    json_member_address(out, "address", frame->pc);
    g_string_append(out, ",\"frames\":[");
    for (size_t i = 0; i < list.count; i++) {
        g_string_append(out, i ? ",{" : "{");
        json_member_address(out, "pc", frame->pc);
        labels_append(call->labels, out, frame, &list.frames[i], i + 1 < list.count);
        g_string_append_c(out, '}');
    }
    g_string_append(out, "]}");
}

bool run_symbolize(struct method_call *call, struct error *error) {
    (void)error;
    const cJSON *addresses = parameter_get(call->parameters, "addresses");
    g_autofree struct frame *frames = g_new0(struct frame, cJSON_GetArraySize(addresses));
    size_t count = 0;
    const cJSON *address;
    cJSON_ArrayForEach (address, addresses) {
        frames[count].pc = address_value(address);
        frames[count].mapping = address_map_find(call->target->map, frames[count].pc);
        count++;
    }
    enum symbol_level level = symbol_level_of(call->parameters);
    labels_prepare(call->labels, level);
    g_autofree struct source_frames *names = name_all(call->target->map, frames, count, level);
    g_string_append(call->out, "{\"addresses\":[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append_c(call->out, ',');
        append_symbolized(call, &frames[i], names[i]);
    }
    g_string_append(call->out, "]}");
    insert_warnings(call, call->out->len - 1);
    return true;
}

static void add_rule(cJSON *result, const struct target *target, struct mapping *mapping,
                     uint64_t address) {
    const struct elf_image *image =
        mapping && mapping->module ? module_image(mapping->module) : NULL;
    const struct arch *arch = image ? arch_for_elf(image->machine, image->format) : target->arch;
    const struct cfi_row *row = address_map_table_row(target->map, mapping, address);
    uint64_t bias = image ? mapping->load_bias : 0;
    if (!row && mapping && arch) {
        struct code code = code_of(arch, target->map, mapping);
        const struct analysis *analysis = analysis_of(&code, address - bias);
        row = analysis->count > 0 ? analysis->candidates[0].row : NULL;
    }
    if (row) {
        json_add_row(result, row, arch, bias);
        return;
    }
    cJSON_AddStringToObject(result, "source", "none");
    cJSON_AddStringToObject(result, "message",
                            mapping ? "no table covers this address, and analysis finds no caller"
                                    : "this address is not in code");
}

bool run_explain(struct method_call *call, struct error *error) {
    (void)error;
    struct address_map *map = call->target->map;
    uint64_t address = address_value(parameter_get(call->parameters, "address"));
    struct mapping *mapping = address_map_find(map, address);
    cJSON *result = cJSON_CreateObject();
    json_add_address(result, "address", address);
    if (mapping && mapping->module) {
        cJSON_AddStringToObject(result, "module", mapping->module_name);
        json_add_address(result, "offset", address - mapping->load_bias);
    }
    add_rule(result, call->target, mapping, address);
    json_append_tree(call->out, result);
    return true;
}
