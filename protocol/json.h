/* Writes JSON straight into a buffer, for replies too large to build as a cJSON tree. Whatever the
 * bytes that go in, what comes out is valid UTF-8. */
#pragma once

#include <cjson/cJSON.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(cJSON, cJSON_Delete)

enum {
    JSON_ADDRESS_SIZE = sizeof "\"0x0123456789abcdef\"" - 1
};

/* Writes a quoted hex string of at most JSON_ADDRESS_SIZE bytes, and returns its end. */
char *json_put_address(char *out, uint64_t address);

void json_append_string(GString *out, const char *text);

/* Appends `value` and frees it. */
void json_append_tree(GString *out, cJSON *value);

/* Each appends a comma, unless an object has just been opened, and then `"key":` and the value. A
 * NULL string appends nothing, since an absent fact is an absent key. */
void json_append_key(GString *out, const char *key);
void json_member_string(GString *out, const char *key, const char *text);
void json_member_number(GString *out, const char *key, int64_t number);
void json_member_boolean(GString *out, const char *key, bool value);
void json_member_address(GString *out, const char *key, uint64_t address);

/* Each appends a comma, unless an array has just been opened. */
void json_begin_item(GString *out);
void json_item_number(GString *out, int64_t number);

void json_add_address(cJSON *object, const char *key, uint64_t address);

/* A member's value, or NULL, 0 or false if it is absent or of another type. */
const char *json_string(const cJSON *object, const char *key);
int64_t json_integer(const cJSON *object, const char *key);
bool json_flag(const cJSON *object, const char *key);
