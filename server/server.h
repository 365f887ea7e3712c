/* The server: an event loop that does sockets and nothing else. */
#pragma once

#include "server/service.h"
#include "server/socket_address.h"

struct server_options {
    const struct socket_address *addresses;
    size_t address_count;
    const char *token_file;       /* These are for TCP. */
    const char *certificate_file; /* NULL for the server's own certificate. */
    const char *key_file;
    bool has_tls_on_loopback;
    bool allows_remotes;
};

/* Serves on the given sockets or, with none, on standard input and output. Returns once it has let
 * go of every target: after one of STOP_SIGNALS, or at the end of standard input. */
bool server_run(struct service *service, const struct server_options *options, struct error *error);

/* A server beside a command's own work: it has a thread, prints nothing, and takes no signals.
 * `socket` is from socket_listen, for a Unix address. */
struct server *server_start(struct service *service, const struct socket_address *address,
                            int socket);

/* If a job is stuck, this ends the process, with `exit_status`. */
void server_stop(struct server *server, int exit_status);
