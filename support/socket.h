/* Stream sockets with deadlines, which are in the microseconds of g_get_monotonic_time. */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

struct endpoint {
    char host[256];
    char port[sizeof "65535"];
};

/* "HOST:PORT", "[::1]:PORT", or ":PORT" for localhost. */
bool endpoint_parse(const char *text, unsigned lowest_port, struct endpoint *endpoint);

/* Returns 0 and a list for freeaddrinfo, or a code for gai_strerror. */
int endpoint_resolve(const struct endpoint *endpoint, struct addrinfo **list);

/* Each returns a non-blocking socket, or -1 with errno set. */
int socket_connect_by(const struct sockaddr *address, socklen_t size, int64_t deadline);
int socket_connect_tcp(const struct addrinfo *list, int64_t deadline);

/* No delay for small writes, and probes to find out that the other host has gone. */
void socket_tune_tcp(int socket);

/* Waits for poll's `events`. False once the deadline has passed. */
bool socket_wait(int socket, short events, int64_t deadline);
