/* Joins a session to a channel, on the event loop. A client that sends faster than it reads is
 * simply not read from. A connection frees itself once its client and its jobs are done. */
#pragma once

#include "server/gate.h"
#include "server/tidier.h"
#include "server/waiting_room.h"

/* What connections need from their server. */
struct connection_host {
    uv_loop_t *loop;
    struct service *service;
    struct workers *workers;
    struct waiting_room *waiting_room;
    struct tidier *tidier;
    uv_timer_t hang_up_check;
    GQueue connections;
    size_t admitted_count; /* Those of them that have given a token, or need none. */
    void (*on_closed)(struct connection_host *host);
};

struct connection;

/* Fails if there is no room for another client. */
bool connection_host_has_room(const struct connection_host *host, struct error *error);

/* Takes over the descriptors, which are sockets or pipes and may be one and the same. */
void connection_open(struct connection_host *host, int input, int output);

/* The client is a visitor until it has given the token. */
void connection_open_tcp(struct connection_host *host, int socket, const struct entrance *entrance);

/* Drops the client, and releases its targets. */
void connection_abort(struct connection *connection);
