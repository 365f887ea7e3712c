#include "protocol/json.h"

char *json_put_address(char *out, uint64_t address) {
    int digits = (67 - __builtin_clzll(address | 1)) / 4;
    out = mempcpy(out, "\"0x", 3);
    for (int i = digits - 1; i >= 0; i--, address >>= 4)
        out[i] = "0123456789abcdef"[address & 15];
    out[digits] = '"';
    return out + digits + 1;
}

static uint8_t is_unusual(int8_t byte) {
    return (byte < ' ') | (byte == '"') | (byte == '\\');
}

/* Whether it is ASCII that needs no escapes. Blocks of a fixed size become vector code. */
static bool is_plain(const char *text, size_t size) {
    uint8_t unusual = 0;
    for (; size >= 16; size -= 16, text += 16) {
        for (size_t i = 0; i < 16; i++)
            unusual |= is_unusual((int8_t)text[i]);
    }
    for (size_t i = 0; i < size; i++)
        unusual |= is_unusual((int8_t)text[i]);
    return !unusual;
}

void json_append_string(GString *out, const char *text) {
    size_t size = strlen(text);
    if (is_plain(text, size)) {
        g_string_append_len(g_string_append_c(out, '"'), text, (gssize)size);
        g_string_append_c(out, '"');
        return;
    }
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    cJSON value = {.type = cJSON_String, .valuestring = valid};
    size_t start = out->len;
    size_t room = strlen(valid) * strlen("\\u0000") + 8;
    g_string_set_size(out, start + room);
    cJSON_PrintPreallocated(&value, out->str + start, (int)MIN(room, INT_MAX), false);
    g_string_truncate(out, start + strlen(out->str + start));
}

void json_append_tree(GString *out, cJSON *value) {
    g_autofree char *text = cJSON_PrintUnformatted(value);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_string_append(out, valid);
    cJSON_Delete(value);
}

void json_append_key(GString *out, const char *key) {
    if (out->len == 0 || out->str[out->len - 1] != '{')
        g_string_append_c(out, ',');
    g_string_append(g_string_append_c(out, '"'), key);
    g_string_append_c(out, '"');
    g_string_append_c(out, ':');
}

void json_member_string(GString *out, const char *key, const char *text) {
    if (!text)
        return;
    json_append_key(out, key);
    json_append_string(out, text);
}

static void append_number(GString *out, int64_t number) {
    char text[24];
    char *first = text + sizeof text;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    g_string_append_len(out, first, text + sizeof text - first);
}

void json_member_number(GString *out, const char *key, int64_t number) {
    json_append_key(out, key);
    append_number(out, number);
}

void json_member_boolean(GString *out, const char *key, bool value) {
    json_append_key(out, key);
    g_string_append(out, value ? "true" : "false");
}

void json_begin_item(GString *out) {
    if (out->str[out->len - 1] != '[')
        g_string_append_c(out, ',');
}

void json_item_number(GString *out, int64_t number) {
    json_begin_item(out);
    append_number(out, number);
}

void json_member_address(GString *out, const char *key, uint64_t address) {
    char text[JSON_ADDRESS_SIZE];
    json_append_key(out, key);
    g_string_append_len(out, text, json_put_address(text, address) - text);
}

void json_add_address(cJSON *object, const char *key, uint64_t address) {
    char text[JSON_ADDRESS_SIZE + 1];
    *json_put_address(text, address) = '\0';
    cJSON_AddRawToObject(object, key, text);
}

const char *json_string(const cJSON *object, const char *key) {
    return cJSON_GetStringValue(cJSON_GetObjectItem(object, key));
}

int64_t json_integer(const cJSON *object, const char *key) {
    const cJSON *value = cJSON_GetObjectItem(object, key);
    return cJSON_IsNumber(value) && ABS(value->valuedouble) < 0x1p63 ? (int64_t)value->valuedouble
                                                                     : 0;
}

bool json_flag(const cJSON *object, const char *key) {
    return cJSON_IsTrue(cJSON_GetObjectItem(object, key));
}
