/* A listening socket on the event loop, which makes a connection of each client that may have one.
 */
#pragma once

#include "server/connection.h"
#include "server/socket_address.h"

#include <sys/stat.h>

struct listener {
    uv_pipe_t stream;
    struct connection_host *host;
    struct socket_address address;
    struct entrance entrance; /* For TCP. The owner sets it before the loop runs. */
    struct stat file;
};

/* Takes over `socket`, which is from socket_listen. */
void listener_init(struct listener *listener, struct connection_host *host,
                   const struct socket_address *address, int socket);

/* Removes the socket's file. The listener must outlast its connections, and one more turn of the
 * loop. */
void listener_deinit(struct listener *listener);
