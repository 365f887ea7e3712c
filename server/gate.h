/* Who gets in over TCP, and what they may ask. A peer is a visitor until it has given the token: it
 * may send one small message, within a few seconds. All of this runs on the event loop. */
#pragma once

#include "protocol/envelope.h"
#include "server/tls.h"

#include <uv.h>

struct gate {
    char *token;
    GQueue visitors; /* Oldest first. */
};

/* The terms of one listener. */
struct entrance {
    struct gate *gate;
    const struct tls_identity *identity; /* NULL without TLS. */
    bool is_beyond_loopback;
    bool allows_remotes;
};

struct visitor;

/* Called when a visitor's time is up, or its place is needed. It must destroy the visitor. */
typedef void visitor_eviction(void *owner, const struct error *why);

struct visitor *visitor_create(struct gate *gate, uv_loop_t *loop, int socket,
                               visitor_eviction *evict, void *owner);
void visitor_destroy(struct visitor *visitor);

/* For a first message of which `size` bytes have come, whole or not. */
bool gate_check_size(size_t size, struct error *error);

/* NULL if the first message is a `hello` with the token. Otherwise, the response to send. */
GString *gate_refusal(const struct gate *gate, struct bytes message);

/* For each request of a client that got in, once its parameters have passed their check. */
bool entrance_permits(const struct entrance *entrance, const struct request *request,
                      struct error *error);
