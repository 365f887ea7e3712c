#include "server/socket_address.h"

#include "server/peer.h"
#include "support/scoped.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define START_ONE ". Start a server with `stackd serve`"

static bool set_path(struct socket_address *address, const char *path, struct error *error) {
    struct sockaddr_un *local = &address->local;
    *local = (struct sockaddr_un){.sun_family = AF_UNIX};
    return g_strlcpy(local->sun_path, path, sizeof local->sun_path) < sizeof local->sun_path ||
           FAIL(error, ERROR_INVALID_PARAMS, "the socket path %s is past the limit of %zu bytes",
                path, sizeof local->sun_path - 1);
}

static bool is_private_directory(const char *path) {
    struct stat status;
    return path && lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

static bool use_default(struct socket_address *address, struct error *error) {
    const char *directory = g_getenv("XDG_RUNTIME_DIR");
    g_autofree char *in_tmp = g_strdup_printf("/tmp/stackd-%u", geteuid());
    if (!is_private_directory(directory)) {
        directory = in_tmp;
        mkdir(directory, S_IRWXU);
    }
    if (!is_private_directory(directory))
        return FAIL(error, ERROR_PERMISSION_DENIED,
                    "%s is not a directory that only you can write to; remove it, or name a socket",
                    directory);
    g_autofree char *path = g_build_filename(directory, "stackd.sock", NULL);
    return set_path(address, path, error);
}

static const char *after_scheme(const char *text, const char *scheme) {
    return g_ascii_strncasecmp(text, scheme, strlen(scheme)) == 0 ? text + strlen(scheme) : "";
}

bool socket_address_parse(const char *text, struct socket_address *address, struct error *error) {
    *address = (struct socket_address){0};
    if (!text)
        return use_default(address, error);
    if (*after_scheme(text, "unix:"))
        return set_path(address, after_scheme(text, "unix:"), error);
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    address->is_tcp = true;
    return (endpoint_parse(after_scheme(trimmed, "tcp:"), 0, &address->tcp) &&
            !strchr(address->tcp.host, '/')) ||
           FAIL(error, ERROR_INVALID_PARAMS,
                "\"%s\" is not an address of the form unix:PATH or tcp:HOST:PORT", text);
}

char *socket_address_text(const struct socket_address *address) {
    if (!address->is_tcp)
        return g_strconcat("unix:", address->local.sun_path, NULL);
    bool is_ipv6 = strchr(address->tcp.host, ':') != NULL;
    return g_strdup_printf(is_ipv6 ? "tcp:[%s]:%s" : "tcp:%s:%s", address->tcp.host,
                           address->tcp.port);
}

static struct addrinfo *resolve(const struct socket_address *address, struct error *error) {
    struct addrinfo *list;
    int failure = endpoint_resolve(&address->tcp, &list);
    if (failure)
        error_format(error, ERROR_SYSTEM, "cannot find the host %s: %s", address->tcp.host,
                     gai_strerror(failure));
    return failure ? NULL : list;
}

/* Returns -1 with errno set on failure. */
static int connect_to(const struct socket_address *address, int flags) {
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (descriptor < 0 ||
        connect(descriptor, (const struct sockaddr *)&address->local, sizeof address->local) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

int socket_connect(const struct socket_address *address, struct error *error) {
    struct addrinfo *list = NULL;
    if (address->is_tcp && !(list = resolve(address, error)))
        return -1;
    g_autofree char *text = socket_address_text(address);
    int64_t deadline = g_get_monotonic_time() + CONNECT_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    int descriptor = list ? socket_connect_tcp(list, deadline) : connect_to(address, 0);
    if (descriptor < 0)
        error_format(error, ERROR_SYSTEM, "cannot connect to %s: %s%s", text, g_strerror(errno),
                     errno == ENOENT || errno == ECONNREFUSED ? START_ONE : "");
    g_clear_pointer(&list, freeaddrinfo);
    return descriptor;
}

static bool clear_the_way(const struct socket_address *address, struct error *error) {
    const char *path = address->local.sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    if (!S_ISSOCK(status.st_mode))
        return FAIL(error, ERROR_SYSTEM, "cannot listen on unix:%s: it exists, and is not a socket",
                    path);
    SCOPED_DESCRIPTOR other = connect_to(address, SOCK_NONBLOCK);
    if (other >= 0 || errno == EAGAIN)
        return FAIL(error, ERROR_SYSTEM, "another server is already listening on unix:%s", path);
    if (errno == ECONNREFUSED)
        unlink(path);
    return true;
}

static int listen_at(const struct socket_address *address, const struct sockaddr *place,
                     socklen_t size, struct error *error) {
    g_autofree char *text = socket_address_text(address);
    int descriptor = socket(place->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* A file takes its mode from the socket, so it is never open to others. */
    if (descriptor >= 0 && fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 &&
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(descriptor, place, size) == 0 && listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    error_format(error, ERROR_SYSTEM, "cannot listen on %s: %s", text, g_strerror(errno));
    scoped_close(&descriptor);
    return -1;
}

static int listen_on_tcp(struct socket_address *address, struct error *error) {
    struct addrinfo *list = resolve(address, error);
    if (!list)
        return -1;
    /* Of a name's addresses, every client can reach the IPv4 one. */
    const struct addrinfo *item = list;
    while (item->ai_family != AF_INET && item->ai_next)
        item = item->ai_next;
    int descriptor = listen_at(address, item->ai_addr, item->ai_addrlen, error);
    freeaddrinfo(list);
    struct tcp_end end = tcp_near_end(descriptor);
    g_strlcpy(address->tcp.host, end.host, sizeof address->tcp.host);
    snprintf(address->tcp.port, sizeof address->tcp.port, "%hu", (uint16_t)end.port);
    return descriptor;
}

int socket_listen(struct socket_address *address, struct error *error) {
    if (address->is_tcp)
        return listen_on_tcp(address, error);
    if (!clear_the_way(address, error))
        return -1;
    return listen_at(address, (struct sockaddr *)&address->local, sizeof address->local, error);
}
