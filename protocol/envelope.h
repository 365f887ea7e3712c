/* The JSON-RPC 2.0 envelope. */
#pragma once

#include "protocol/json.h"
#include "support/cursor.h"
#include "support/error.h"

enum {
    MAX_BATCH_SIZE = 1000,
    MAX_VALUES = 2000000, /* Two bytes of text can make eighty of tree. */
};

/* It points into the parsed message. */
struct request {
    const cJSON *id; /* NULL for a notification, and where an invalid request has no usable id. */
    const char *method;
    const cJSON *parameters; /* May be NULL. */
};

/* Exactly one JSON text, which the caller frees. */
cJSON *envelope_parse(struct bytes text, struct error *error);

/* False if the message is a batch that must be answered with a single error. */
bool envelope_check_batch(const cJSON *message, struct error *error);

/* Sets `id`, if it can, even on failure. */
bool envelope_read_request(const cJSON *item, struct request *request, struct error *error);

/* Appends a response up to and including `"result":`. The caller adds the value and a `}`. */
void envelope_begin_result(GString *out, const cJSON *id);
void envelope_append_error(GString *out, const cJSON *id, const struct error *error);

#define NOTIFICATION_OPENING "{\"jsonrpc\":\"2.0\",\"method\":"

/* Appends a notification up to and including `"params":`. The caller adds the value and a `}`. */
void envelope_begin_notification(GString *out, const char *method);
