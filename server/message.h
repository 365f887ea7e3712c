/* A single request or a batch, until all of it has been answered. */
#pragma once

#include "protocol/envelope.h"

struct message {
    cJSON *tree;
    size_t size;       /* Of its text. */
    size_t open_count; /* For the owner: its requests that are under way. */
    GString *reply;    /* NULL while nothing needs to be said. */
};

/* Fails if the text must be answered with a single error. */
struct message *message_create(struct bytes text, struct error *error);

/* Frees the message, and returns its whole reply, or NULL. */
GString *message_finish(struct message *message);

/* `next` leads to the others. */
const cJSON *message_first_request(const struct message *message);

/* A batch's reply is held until it is whole, so a short request could take all memory. */
bool message_has_room(const struct message *message, const GString *response, struct error *error);

/* Takes over `response`. */
void message_add_response(struct message *message, GString *response);
