#include "targets/remote/transport.h"

#include "support/scoped.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    COMMAND_PATIENCE_US = 500000,
    COMMAND_POLL_US = 500,
    KEEPALIVE_SECONDS = 15,
};

bool transport_wait(const struct transport *transport, short events, int64_t deadline) {
    struct pollfd watch = {transport->socket, events};
    int count;
    do {
        int64_t left_ms = (deadline - g_get_monotonic_time() + 999) / 1000;
        count = poll(&watch, 1, (int)CLAMP(left_ms, 0, INT32_MAX));
    } while (count < 0 && errno == EINTR);
    return count > 0;
}

/* Returns 0, or an errno value. */
static int connect_to(struct transport *transport, const struct sockaddr *address, socklen_t size,
                      int64_t deadline) {
    transport->socket = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int failure =
        transport->socket < 0 || connect(transport->socket, address, size) != 0 ? errno : 0;
    if (failure == EINPROGRESS) {
        failure = ETIMEDOUT;
        if (transport_wait(transport, POLLOUT, deadline))
            getsockopt(transport->socket, SOL_SOCKET, SO_ERROR, &failure,
                       &(socklen_t){sizeof failure});
    }
    if (failure) {
        scoped_close(&transport->socket);
        transport->socket = -1;
    }
    return failure;
}

static bool refuse(const char *address, int failure, struct error *error) {
    bool is_absent = failure == ECONNREFUSED || failure == ENOENT;
    return FAIL(error, ERROR_REMOTE, "cannot connect to %s: %s%s", address, g_strerror(failure),
                is_absent ? ". Is the stub running there?" : "");
}

static bool open_unix(struct transport *transport, const char *address, int64_t deadline,
                      struct error *error) {
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    if (g_strlcpy(local.sun_path, strchr(address, ':') + 1, sizeof local.sun_path) >=
        sizeof local.sun_path)
        return refuse(address, ENAMETOOLONG, error);
    int failure = connect_to(transport, (struct sockaddr *)&local, sizeof local, deadline);
    return !failure || refuse(address, failure, error);
}

/* A running target's connection is silent, so only probes can tell that its host has gone. */
static void tune_tcp(int socket) {
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_SECONDS}, sizeof(int));
}

static bool open_tcp(struct transport *transport, const char *address, int64_t deadline,
                     struct error *error) {
    const char *colon = strrchr(address, ':');
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, UINT16_MAX, NULL, NULL))
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "\"%.200s\" is not an address of the form HOST:PORT or unix:PATH", address);
    bool has_brackets = address[0] == '[' && colon[-1] == ']';
    g_autofree char *host = colon == address ? g_strdup("localhost")
                            : has_brackets   ? g_strndup(address + 1, colon - address - 2)
                                             : g_strndup(address, colon - address);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *list;
    int failure = getaddrinfo(host, colon + 1, &hints, &list);
    if (failure)
        return FAIL(error, ERROR_REMOTE, "cannot find the host %.200s: %s", host,
                    gai_strerror(failure));
    for (const struct addrinfo *item = list; item && transport->socket < 0; item = item->ai_next) {
        /* A dead address must leave time for the next. */
        int64_t now = g_get_monotonic_time();
        failure = connect_to(transport, item->ai_addr, item->ai_addrlen,
                             item->ai_next ? now + (deadline - now) / 2 : deadline);
    }
    freeaddrinfo(list);
    if (failure)
        return refuse(address, failure, error);
    tune_tcp(transport->socket);
    return true;
}

/* Ctrl-C reaches the command too, which must live to carry the detach. */
static void ignore_interrupts(void *unused) {
    (void)unused;
    signal(SIGINT, SIG_IGN);
}

static bool open_command(struct transport *transport, const char *command, struct error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return refuse(command, errno, error);
    SCOPED_DESCRIPTOR theirs = ends[1];
    transport->socket = ends[0];
    fcntl(transport->socket, F_SETFL, O_NONBLOCK);
    g_autoptr(GError) failure = NULL;
    char *arguments[] = {"/bin/sh", "-c", (char *)command, NULL};
    return g_spawn_async_with_fds(NULL, arguments, NULL, G_SPAWN_DO_NOT_REAP_CHILD,
                                  ignore_interrupts, NULL, &transport->command, theirs, theirs, -1,
                                  &failure) ||
           FAIL(error, ERROR_SYSTEM, "cannot run %s: %s", command, failure->message);
}

bool transport_init(struct transport *transport, const char *address, bool allows_command,
                    int64_t deadline, struct error *error) {
    *transport = (struct transport){.socket = -1};
    if (address[0] == '|')
        return allows_command ? open_command(transport, address + 1, error)
                              : FAIL(error, ERROR_PERMISSION_DENIED,
                                     "a server runs no commands; \"| COMMAND\" is for `stackd dump "
                                     "--remote` without --server");
    if (g_ascii_strncasecmp(address, "unix:", strlen("unix:")) == 0)
        return open_unix(transport, address, deadline, error);
    return open_tcp(transport, address, deadline, error);
}

/* Closing with input unread would reset the connection, and the stub could lose our last words. */
void transport_hang_up(struct transport *transport, int64_t deadline) {
    if (transport->socket < 0)
        return;
    shutdown(transport->socket, SHUT_WR);
    char unwanted[4096];
    while (g_get_monotonic_time() < deadline && transport_wait(transport, POLLIN, deadline) &&
           read(transport->socket, unwanted, sizeof unwanted) > 0)
        continue;
    shutdown(transport->socket, SHUT_RD);
}

/* A stub that launched its program stays until that ends, so the command is never killed. */
void transport_deinit(struct transport *transport) {
    scoped_close(&transport->socket);
    int64_t deadline = g_get_monotonic_time() + COMMAND_PATIENCE_US;
    while (transport->command && waitpid(transport->command, NULL, WNOHANG) == 0 &&
           g_get_monotonic_time() < deadline)
        g_usleep(COMMAND_POLL_US);
}
