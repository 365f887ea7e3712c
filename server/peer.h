/* Who is at the other end of a socket. Whoever can talk to a server can read its user's processes,
 * so only that user and root are trusted. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

/* For a Unix socket. */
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
