#include "protocol/module_json.h"

static void add_word_if(cJSON *list, bool condition, const char *word) {
    if (condition)
        cJSON_AddItemToArray(list, cJSON_CreateString(word));
}

static void add_faults(cJSON *object, const struct faults *first, const struct faults *second) {
    struct faults all = {0};
    faults_add_all(&all, first);
    faults_add_all(&all, second);
    if (all.count > 0)
        cJSON_AddItemToObject(
            object, "faults",
            cJSON_CreateStringArray((const char *const *)all.messages, (int)all.count));
    faults_deinit(&all);
}

cJSON *module_json(const struct mapping *mapping, const struct module_report *report) {
    const struct elf_image *image = module_image(mapping->module);
    uint64_t start;
    uint64_t end;
    elf_image_extent(image, &start, &end);
    cJSON *object = cJSON_CreateObject();
    cJSON_AddStringToObject(object, "name", mapping->module_name);
    cJSON_AddStringToObject(object, "path", mapping->module_path);
    json_add_address(object, "start", mapping->load_bias + start);
    json_add_address(object, "end", mapping->load_bias + end);
    json_add_address(object, "bias", mapping->load_bias);
    if (image->build_id.size > 0) {
        g_autofree char *id = bytes_to_hex(image->build_id);
        cJSON_AddStringToObject(object, "buildId", id);
    }
    cJSON_AddStringToObject(object, "source", image->file ? "file" : "memory");
    if (mapping->region.is_deleted)
        cJSON_AddTrueToObject(object, "deleted");

    cJSON *tables = cJSON_AddArrayToObject(object, "tables");
    add_word_if(tables, report->has_eh_frame, "ehFrame");
    add_word_if(tables, report->has_debug_frame, "debugFrame");
    add_word_if(tables, report->has_ehabi, "ehabi");
    const struct name_report *names = &report->names;
    cJSON *symbols = cJSON_AddArrayToObject(object, "symbols");
    add_word_if(symbols, names->has_dynamic_symbols, "dynsym");
    add_word_if(symbols, names->has_full_symbols, "symtab");
    add_word_if(symbols, names->has_mini_debug_info, "miniDebugInfo");
    add_word_if(symbols, names->has_go_table, "goTable");
    add_word_if(symbols, names->has_dwarf, "dwarf");
    if (names->debug_file)
        cJSON_AddStringToObject(object, "debugFile", names->debug_file);
    add_faults(object, &mapping->faults, &names->faults);
    return object;
}

static char *column_name(const struct arch *arch, unsigned column) {
    int slot = arch ? arch_slot(arch, column) : NO_SLOT;
    return slot == NO_SLOT ? g_strdup_printf("r%u", column) : g_strdup(arch->registers[slot].name);
}

/* Brackets mean "the word in memory at". */
static char *rule_text(const struct cfi_rule *rule, const struct arch *arch) {
    g_autofree char *base = column_name(arch, rule->base);
    g_autofree char *operations = bytes_to_hex(rule->expression);
    long long offset = rule->offset;
    switch (rule->kind) {
    case CFI_SAME_VALUE:
        return g_strdup("same");
    case CFI_AT_CFA:
        return g_strdup_printf("[cfa%+lld]", offset);
    case CFI_CFA_PLUS:
        return g_strdup_printf("cfa%+lld", offset);
    case CFI_REGISTER_PLUS:
        return g_strdup_printf("%s%+lld", base, offset);
    case CFI_AT_REGISTER:
        return rule->addend ? g_strdup_printf("[%s%+lld]%+d", base, offset, rule->addend)
                            : g_strdup_printf("[%s%+lld]", base, offset);
    case CFI_AT_EXPRESSION:
        return g_strdup_printf("[expression(%s)]", operations);
    case CFI_VALUE_EXPRESSION:
        return g_strdup_printf("expression(%s)", operations);
    default:
        return g_strdup("undefined");
    }
}

static void add_rule(cJSON *object, const char *key, const struct cfi_rule *rule,
                     const struct arch *arch) {
    g_autofree char *text = rule_text(rule, arch);
    cJSON_AddStringToObject(object, key, text);
}

void json_add_row(cJSON *object, const struct cfi_row *row, const struct arch *arch,
                  uint64_t load_bias) {
    static const char *const sources[] = {"ehFrame", "debugFrame", "ehabi", "analysis", "signal"};
    cJSON_AddStringToObject(object, "source", sources[row->source]);
    json_add_address(object, "from", load_bias + row->start);
    json_add_address(object, "to", load_bias + row->end);
    add_rule(object, "cfa", &row->cfa, arch);
    g_autofree char *return_name = column_name(arch, row->return_column);
    cJSON_AddStringToObject(object, "returnRegister", return_name);
    cJSON *registers = cJSON_AddObjectToObject(object, "registers");
    for (size_t i = 0; i < row->rule_count; i++) {
        g_autofree char *name = column_name(arch, row->rules[i].column);
        add_rule(registers, name, &row->rules[i], arch);
    }
    if (row->signal_frame)
        cJSON_AddTrueToObject(object, "signal");
}
