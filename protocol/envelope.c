#include "protocol/envelope.h"

/* cJSON would end a string there, and so take "/a\u0000b" for the path "/a". */
static bool has_nul(const char *text, size_t size) {
    static const char escape[] = "\\u0000";
    for (size_t i = 0; i < size; i += text[i] == '\\' ? 2 : 1) {
        if (!text[i] || (text[i] == '\\' && size - i >= strlen(escape) &&
                         !memcmp(text + i, escape, strlen(escape))))
            return true;
    }
    return false;
}

/* At least one comma or opening bracket comes before each value but the outermost. */
static bool has_too_many_values(const char *text, size_t size) {
    if (size < MAX_VALUES)
        return false;
    size_t count = 0;
    bool is_in_string = false;
    for (size_t i = 0; i < size; i += text[i] == '\\' ? 2 : 1) {
        is_in_string ^= text[i] == '"';
        count += !is_in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{');
    }
    return count > MAX_VALUES;
}

cJSON *envelope_parse(struct bytes text, struct error *error) {
    const char *start = (const char *)text.data;
    if (has_nul(start, text.size)) {
        error_format(error, ERROR_PARSE, "a message may not hold the character U+0000");
        return NULL;
    }
    if (has_too_many_values(start, text.size)) {
        error_format(error, ERROR_LIMIT, "the message is past the limit of %d values", MAX_VALUES);
        return NULL;
    }
    const char *end = start;
    cJSON *value = cJSON_ParseWithLengthOpts(start, text.size, &end, false);
    while (value && end < start + text.size && g_ascii_isspace(*end))
        end++;
    if (value && end == start + text.size)
        return value;
    cJSON_Delete(value);
    error_format(
        error, ERROR_PARSE,
        "not valid JSON, at byte %td of the message. Send one JSON text per line, in UTF-8 "
        "and nested at most %d deep, or use Content-Length headers",
        end - start + 1, CJSON_NESTING_LIMIT);
    return NULL;
}

bool envelope_check_batch(const cJSON *message, struct error *error) {
    if (!cJSON_IsArray(message))
        return true;
    if (!message->child)
        return FAIL(error, ERROR_INVALID_REQUEST, "a batch must hold at least one request");
    return cJSON_GetArraySize(message) <= MAX_BATCH_SIZE ||
           FAIL(error, ERROR_LIMIT, "the batch is past the limit of %d requests", MAX_BATCH_SIZE);
}

bool envelope_read_request(const cJSON *item, struct request *request, struct error *error) {
    *request = (struct request){0};
    if (!cJSON_IsObject(item))
        return FAIL(error, ERROR_INVALID_REQUEST, "a request must be a JSON object");
    const cJSON *id = cJSON_GetObjectItem(item, "id");
    if (id && !cJSON_IsString(id) && !cJSON_IsNumber(id) && !cJSON_IsNull(id))
        return FAIL(error, ERROR_INVALID_REQUEST, "\"id\" must be a string, a number or null");
    *request =
        (struct request){id, json_string(item, "method"), cJSON_GetObjectItem(item, "params")};
    if (g_strcmp0(json_string(item, "jsonrpc"), "2.0") != 0)
        return FAIL(error, ERROR_INVALID_REQUEST, "a request must have \"jsonrpc\": \"2.0\"");
    if (!request->method)
        return FAIL(error, ERROR_INVALID_REQUEST,
                    "a request must have a \"method\" that is a string");
    const cJSON *parameters = request->parameters;
    return !parameters || cJSON_IsObject(parameters) || cJSON_IsArray(parameters) ||
           cJSON_IsNull(parameters) ||
           FAIL(error, ERROR_INVALID_REQUEST, "\"params\" must be an object");
}

static void begin_response(GString *out, const cJSON *id) {
    g_string_append(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    /* cJSON would round an integer of 16 digits, such as a time in microseconds, to 15. */
    if (cJSON_IsNumber(id) && ABS(id->valuedouble) < 0x1p63 &&
        (double)(int64_t)id->valuedouble == id->valuedouble)
        g_string_append_printf(out, "%" G_GINT64_FORMAT, (int64_t)id->valuedouble);
    else
        json_append_tree(out, id ? cJSON_Duplicate(id, false) : cJSON_CreateNull());
}

void envelope_begin_result(GString *out, const cJSON *id) {
    begin_response(out, id);
    json_append_key(out, "result");
}

void envelope_append_error(GString *out, const cJSON *id, const struct error *error) {
    begin_response(out, id);
    g_string_append(out, ",\"error\":{");
    json_member_number(out, "code", error_code(error->kind));
    json_member_string(out, "message", error->message);
    g_string_append(out, ",\"data\":{");
    json_member_string(out, "kind", error_kind_name(error->kind));
    g_string_append(out, "}}}");
}

void envelope_begin_notification(GString *out, const char *method) {
    g_string_append_printf(out, NOTIFICATION_OPENING "\"%s\",\"params\":", method);
}
