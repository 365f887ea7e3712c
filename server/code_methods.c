#include "protocol/module_json.h"
#include "protocol/view.h"
#include "server/methods.h"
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

static void append_symbolized(const struct method_call *call, const struct frame *frame,
                              enum symbol_level level) {
    GString *out = call->out;
    g_string_append_c(out, '{');
    json_member_address(out, "address", frame->pc);
    g_string_append(out, ",\"frames\":[");
    struct label_list list = labels_find(call->labels, frame, level);
    for (size_t i = 0; i < list.count; i++) {
        g_string_append(out, i ? ",{" : "{");
        json_member_address(out, "pc", frame->pc);
        g_string_append_len(out, list.labels[i].text, (gssize)list.labels[i].size);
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
    g_string_append(call->out, "{\"addresses\":[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append_c(call->out, ',');
        append_symbolized(call, &frames[i], level);
    }
    g_string_append(call->out, "]}");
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
