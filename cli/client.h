/* How commands call methods: on a server, or on a session in this process. Both take the same
 * requests and give the same replies. */
#pragma once

#include "cli/server_link.h"
#include "server/session.h"

struct client;

struct client *client_create_local(struct service *service);

/* Over TCP, it has given the token by the time that it returns. */
struct client *client_create_remote(const struct link_options *options, struct error *error);

void client_destroy(struct client *client);

/* Exactly one of the two is set. */
struct reply {
    GString *result; /* As JSON text. */
    cJSON *error;    /* A JSON-RPC error object. */
};

/* `parameters` may be NULL. A lost connection comes back as an error too. */
struct reply client_call(struct client *client, const char *method, const cJSON *parameters);
void reply_deinit(struct reply *reply);

/* An error in the form that a server gives. */
cJSON *reply_error_create(enum error_kind kind, const char *message);
