/* Where a server listens, and the two ways to use such a place. */
#pragma once

#include "support/error.h"
#include "support/socket.h"

#include <sys/un.h>

enum {
    CONNECT_PATIENCE_SECONDS = 10
};

struct socket_address {
    bool is_tcp;
    struct endpoint tcp;
    struct sockaddr_un local;
};

/* `text` is "unix:PATH", "tcp:HOST:PORT", or NULL for this user's default, whose directory is made
 * if need be. */
bool socket_address_parse(const char *text, struct socket_address *address, struct error *error);

/* In the form that is parsed. The caller frees it. */
char *socket_address_text(const struct socket_address *address);

/* Each returns a descriptor, or -1. Listening replaces a socket that a dead server left, and sets a
 * TCP address to the one that it got. */
int socket_listen(struct socket_address *address, struct error *error);
int socket_connect(const struct socket_address *address, struct error *error);
