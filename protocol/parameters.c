#include "protocol/parameters.h"

#include <inttypes.h>

#define ADDRESS_KEYWORDS                                                                           \
    "'type':['string','integer'],'pattern':'^0[xX][0-9a-fA-F]{1,16}$','minimum':0,"                \
    "'maximum':9007199254740991"

static const struct {
    const char *words;
    const char *keywords; /* Of JSON Schema, with ' for ". */
} types[] = {
    [TYPE_BOOLEAN] = {"true or false", "'type':'boolean'"},
    [TYPE_INTEGER] = {"an integer", "'type':'integer'"},
    [TYPE_STRING] = {"a string", "'type':'string'"},
    [TYPE_CHOICE] = {"one of", "'type':'string'"},
    [TYPE_ADDRESS] = {"an address in hex, such as \"0x1a2b\"", ADDRESS_KEYWORDS},
    [TYPE_MODULE_OR_RANGE] = {"a module's name, or a rising {\"from\", \"to\"} range of addresses",
                              "'type':['string','object'],'required':['from','to'],"
                              "'additionalProperties':false,"
                              "'properties':{'from':{" ADDRESS_KEYWORDS "},'to':{" ADDRESS_KEYWORDS
                              "}}"},
    [TYPE_STRING_MAP] = {"an object whose values are strings",
                         "'type':'object','additionalProperties':{'type':'string'}"},
    [TYPE_OBJECT] = {"an object", "'type':'object'"},
    [TYPE_RECORD] = {"an object", "'type':'object','additionalProperties':false"},
};

static void append_fields(GString *schema, const struct parameter *fields) {
    g_autoptr(GString) required = g_string_new(NULL);
    g_string_append(schema, ",'properties':{");
    for (const struct parameter *field = fields; field->name; field++) {
        g_string_append_printf(schema, "%s'%s':{%s}", field == fields ? "" : ",", field->name,
                               types[field->type].keywords);
        if (field->is_required)
            g_string_append_printf(required, "%s'%s'", required->len ? "," : "", field->name);
    }
    g_string_append_printf(schema, "},'required':[%s]", required->str);
}

/* As text, since cJSON would round the largest address. */
char *parameter_schema(const struct parameter *parameter) {
    GString *schema = g_string_new("{");
    if (parameter->max_items)
        g_string_append_printf(schema, "'type':'array','maxItems':%zu,'items':{",
                               parameter->max_items);
    g_string_append(schema, types[parameter->type].keywords);
    if (parameter->type == TYPE_INTEGER)
        g_string_append_printf(schema, ",'minimum':%" PRId64 ",'maximum':%" PRId64,
                               parameter->minimum, parameter->maximum);
    if (parameter->fields)
        append_fields(schema, parameter->fields);
    if (parameter->choices) {
        g_autofree char *choices = g_strjoinv("','", (char **)parameter->choices);
        g_string_append_printf(schema, ",'enum':['%s']", choices);
    }
    g_string_append(schema, parameter->max_items ? "}}" : "}");
    return g_strdelimit(g_string_free(schema, false), "'", '"');
}

const cJSON *parameter_get(const cJSON *parameters, const char *name) {
    const cJSON *value = cJSON_GetObjectItem(parameters, name);
    return cJSON_IsNull(value) ? NULL : value;
}

static bool is_integer(const cJSON *value, int64_t minimum, int64_t maximum) {
    return cJSON_IsNumber(value) && value->valuedouble >= (double)minimum &&
           value->valuedouble <= (double)maximum &&
           (double)(int64_t)value->valuedouble == value->valuedouble;
}

static bool parse_address(const cJSON *value, guint64 *address) {
    /* A number is exact only below 2^53. */
    if (is_integer(value, 0, (INT64_C(1) << 53) - 1)) {
        *address = (uint64_t)value->valuedouble;
        return true;
    }
    if (!cJSON_IsString(value))
        return false;
    g_autofree char *text = g_strstrip(g_strdup(value->valuestring));
    return g_ascii_strncasecmp(text, "0x", 2) == 0 &&
           g_ascii_string_to_unsigned(text + 2, 16, 0, G_MAXUINT64, address, NULL);
}

uint64_t address_value(const cJSON *value) {
    guint64 address = 0;
    parse_address(value, &address);
    return address;
}

size_t choice_value(const cJSON *value, const char *const *choices) {
    size_t index = 0;
    while (choices[index] && g_ascii_strcasecmp(choices[index], value->valuestring) != 0)
        index++;
    return index;
}

static bool is_range(const cJSON *value) {
    guint64 from;
    guint64 to;
    return cJSON_IsObject(value) && cJSON_GetArraySize(value) == 2 &&
           parse_address(cJSON_GetObjectItem(value, "from"), &from) &&
           parse_address(cJSON_GetObjectItem(value, "to"), &to) && from <= to;
}

static bool is_string_map(const cJSON *value) {
    const cJSON *item;
    cJSON_ArrayForEach (item, value) {
        if (!cJSON_IsString(item))
            return false;
    }
    return cJSON_IsObject(value);
}

static bool has_type(const struct parameter *parameter, const cJSON *value) {
    guint64 address;
    switch (parameter->type) {
    case TYPE_BOOLEAN:
        return cJSON_IsBool(value);
    case TYPE_INTEGER:
        return is_integer(value, parameter->minimum, parameter->maximum);
    case TYPE_STRING:
        return cJSON_IsString(value);
    case TYPE_CHOICE:
        return cJSON_IsString(value) && parameter->choices[choice_value(value, parameter->choices)];
    case TYPE_ADDRESS:
        return parse_address(value, &address);
    case TYPE_MODULE_OR_RANGE:
        return cJSON_IsString(value) || is_range(value);
    case TYPE_OBJECT:
    case TYPE_RECORD:
        return cJSON_IsObject(value);
    default:
        return is_string_map(value);
    }
}

static bool refuse_type(const struct parameter *parameter, const cJSON *value,
                        struct error *error) {
    g_autoptr(GString) wanted = g_string_new(types[parameter->type].words);
    if (parameter->type == TYPE_INTEGER)
        g_string_append_printf(wanted, " from %" PRId64 " to %" PRId64, parameter->minimum,
                               parameter->maximum);
    for (size_t i = 0; parameter->choices && parameter->choices[i]; i++)
        g_string_append_printf(wanted, "%s \"%s\"", i ? "," : "", parameter->choices[i]);
    g_autofree char *given = cJSON_PrintUnformatted(value);
    return FAIL(error, ERROR_INVALID_PARAMS, "\"%s\" must be %s%s, not %.80s", parameter->name,
                parameter->max_items ? "a list in which each item is " : "", wanted->str, given);
}

// NOLINTBEGIN(misc-no-recursion): only as deep as the tables, whatever the request.
static bool check_item(const struct parameter *parameter, const cJSON *value, struct error *error) {
    if (!has_type(parameter, value))
        return refuse_type(parameter, value, error);
    if (!parameter->fields)
        return true;
    g_autofree char *owner = g_strdup_printf("an item of \"%s\"", parameter->name);
    return parameters_check(owner, (const struct parameter *[]){parameter->fields, NULL}, value,
                            error);
}

bool parameter_check(const struct parameter *parameter, const cJSON *value, struct error *error) {
    if (parameter->max_items == 0)
        return check_item(parameter, value, error);
    if (!cJSON_IsArray(value))
        return refuse_type(parameter, value, error);
    if ((size_t)cJSON_GetArraySize(value) > parameter->max_items)
        return FAIL(error, ERROR_LIMIT, "\"%s\" is past the limit of %zu items", parameter->name,
                    parameter->max_items);
    const cJSON *item;
    cJSON_ArrayForEach (item, value) {
        if (!check_item(parameter, item, error))
            return false;
    }
    return true;
}

static char *list_names(const struct parameter *const *tables, bool only_alternatives) {
    GString *names = g_string_new(NULL);
    for (; *tables; tables++) {
        for (const struct parameter *parameter = *tables; parameter->name; parameter++) {
            if (parameter->is_one_of || !only_alternatives)
                g_string_append_printf(names, "%s\"%s\"", names->len ? ", " : "", parameter->name);
        }
    }
    return g_string_free(names, false);
}

static bool check_member(const char *method, const struct parameter *const *tables,
                         const cJSON *parameters, const cJSON *member, struct error *error) {
    if (cJSON_GetObjectItem(parameters, member->string) != member)
        return FAIL(error, ERROR_INVALID_PARAMS, "\"%.80s\" is given twice", member->string);
    for (const struct parameter *const *table = tables; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++) {
            if (g_ascii_strcasecmp(parameter->name, member->string) == 0)
                return cJSON_IsNull(member) || parameter_check(parameter, member, error);
        }
    }
    g_autofree char *names = list_names(tables, false);
    return FAIL(error, ERROR_INVALID_PARAMS, "%s has no parameter \"%.80s\"; it takes %s", method,
                member->string, *names ? names : "none");
}

static bool check_presence(const char *method, const struct parameter *const *tables,
                           const cJSON *parameters, struct error *error) {
    size_t alternatives = 0;
    size_t given = 0;
    for (const struct parameter *const *table = tables; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++) {
            bool is_given = parameter_get(parameters, parameter->name) != NULL;
            if (parameter->is_required && !is_given)
                return FAIL(error, ERROR_INVALID_PARAMS, "%s needs \"%s\"", method,
                            parameter->name);
            alternatives += parameter->is_one_of;
            bool joins = parameter->may_join && parameter_get(parameters, parameter->may_join);
            given += parameter->is_one_of && is_given && !joins;
        }
    }
    if (alternatives == 0 || given == 1)
        return true;
    g_autofree char *names = list_names(tables, true);
    return FAIL(error, ERROR_INVALID_PARAMS, "%s needs exactly one of %s", method, names);
}

bool parameters_check(const char *method, const struct parameter *const *tables,
                      const cJSON *parameters, struct error *error) {
    if (cJSON_IsArray(parameters) && parameters->child)
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "parameters go by name: give an object, not a list");
    const cJSON *member;
    cJSON_ArrayForEach (member, parameters) {
        if (!check_member(method, tables, parameters, member, error))
            return false;
    }
    return check_presence(method, tables, parameters, error);
}
// NOLINTEND(misc-no-recursion)
