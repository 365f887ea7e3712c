#include "support/socket.h"

#include "support/scoped.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>

enum {
    KEEPALIVE_SECONDS = 15
};

bool endpoint_parse(const char *text, unsigned lowest_port, struct endpoint *endpoint) {
    const char *colon = strrchr(text, ':');
    guint64 port;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, lowest_port, UINT16_MAX, &port, NULL))
        return false;
    bool has_brackets = text[0] == '[' && colon[-1] == ']';
    g_autofree char *host = colon == text  ? g_strdup("localhost")
                            : has_brackets ? g_strndup(text + 1, colon - text - 2)
                                           : g_strndup(text, colon - text);
    snprintf(endpoint->port, sizeof endpoint->port, "%hu", (uint16_t)port);
    return g_strlcpy(endpoint->host, host, sizeof endpoint->host) < sizeof endpoint->host;
}

int endpoint_resolve(const struct endpoint *endpoint, struct addrinfo **list) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    return getaddrinfo(endpoint->host, endpoint->port, &hints, list);
}

bool socket_wait(int socket, short events, int64_t deadline) {
    struct pollfd watch = {socket, events};
    int count;
    do {
        int64_t left_ms = (deadline - g_get_monotonic_time() + 999) / 1000;
        count = poll(&watch, 1, (int)CLAMP(left_ms, 0, INT32_MAX));
    } while (count < 0 && errno == EINTR);
    return count > 0;
}

int socket_connect_by(const struct sockaddr *address, socklen_t size, int64_t deadline) {
    int descriptor = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure = descriptor < 0 || connect(descriptor, address, size) != 0 ? errno : 0;
    if (failure == EINPROGRESS) {
        failure = ETIMEDOUT;
        if (socket_wait(descriptor, POLLOUT, deadline))
            getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (!failure)
        return descriptor;
    scoped_close(&descriptor);
    errno = failure;
    return -1;
}

void socket_tune_tcp(int socket) {
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

int socket_connect_tcp(const struct addrinfo *list, int64_t deadline) {
    int socket = -1;
    for (const struct addrinfo *item = list; item && socket < 0; item = item->ai_next) {
        /* A dead address must leave time for the next. */
        int64_t now = g_get_monotonic_time();
        socket = socket_connect_by(item->ai_addr, item->ai_addrlen,
                                   item->ai_next ? now + (deadline - now) / 2 : deadline);
    }
    if (socket >= 0)
        socket_tune_tcp(socket);
    return socket;
}
