#include "server/message.h"

enum {
    MAX_BATCH_REPLY_SIZE = 256 << 20,
    MAX_SHORT_RESPONSE_SIZE = 4096, /* Those of attach and pause are never withheld. */
};

struct message *message_create(struct bytes text, struct error *error) {
    g_autoptr(cJSON) tree = envelope_parse(text, error);
    if (!tree || !envelope_check_batch(tree, error))
        return NULL;
    struct message *message = g_new(struct message, 1);
    *message = (struct message){g_steal_pointer(&tree), text.size};
    return message;
}

GString *message_finish(struct message *message) {
    GString *reply = message->reply;
    if (reply && cJSON_IsArray(message->tree))
        g_string_append_c(reply, ']');
    cJSON_Delete(message->tree);
    g_free(message);
    return reply;
}

const cJSON *message_first_request(const struct message *message) {
    return cJSON_IsArray(message->tree) ? message->tree->child : message->tree;
}

bool message_has_room(const struct message *message, const GString *response, struct error *error) {
    return !message->reply || message->reply->len < MAX_BATCH_REPLY_SIZE ||
           response->len < MAX_SHORT_RESPONSE_SIZE ||
           FAIL(error, ERROR_LIMIT,
                "the batch's reply is past the limit of %d MiB; send this request by itself",
                MAX_BATCH_REPLY_SIZE >> 20);
}

void message_add_response(struct message *message, GString *response) {
    if (!message->reply) {
        message->reply =
            cJSON_IsArray(message->tree) ? g_string_prepend_c(response, '[') : response;
        return;
    }
    g_string_append_len(g_string_append_c(message->reply, ','), response->str,
                        (gssize)response->len);
    g_string_free(response, true);
}
