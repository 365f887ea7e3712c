/* Where a server listens, and the two ways to use such a place. Whoever can talk to a server can
 * read its user's processes, so only that user, and root, get through a Unix socket. */
#pragma once

#include "support/error.h"
#include "support/socket.h"

#include <net/if.h>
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

bool socket_peer_is_trusted(int socket);

struct tcp_end {
    char host[INET6_ADDRSTRLEN + IF_NAMESIZE];
    unsigned port;
    bool is_loopback;
};

struct tcp_end tcp_near_end(int socket);
struct tcp_end tcp_far_end(int socket);

/* For a client on loopback: only its own user, or root, can be at the other end. */
bool tcp_server_is_trusted(int socket);
