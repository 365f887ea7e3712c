/* Where a server listens, and the two ways to use such a place. Only the server's own user, and
 * root, get through: whoever can talk to it can read that user's processes. */
#pragma once

#include "support/error.h"

#include <sys/un.h>

struct socket_address {
    struct sockaddr_un local;
};

/* `text` is "unix:PATH", or NULL for this user's default, whose directory is made if need be. */
bool socket_address_parse(const char *text, struct socket_address *address, struct error *error);

/* Each returns a descriptor, or -1. Listening replaces a socket that a dead server left. */
int socket_listen(const struct socket_address *address, struct error *error);
int socket_connect(const struct socket_address *address, struct error *error);

bool socket_peer_is_trusted(int socket);
