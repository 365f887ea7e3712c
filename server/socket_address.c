#include "server/socket_address.h"

#include "support/scoped.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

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

bool socket_address_parse(const char *text, struct socket_address *address, struct error *error) {
    static const char scheme[] = "unix:";
    if (!text)
        return use_default(address, error);
    if (g_ascii_strncasecmp(text, scheme, strlen(scheme)) != 0 || !text[strlen(scheme)])
        return FAIL(error, ERROR_INVALID_PARAMS, "\"%s\" is not an address of the form unix:PATH",
                    text);
    return set_path(address, text + strlen(scheme), error);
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
    int descriptor = connect_to(address, 0);
    if (descriptor < 0)
        error_format(
            error, ERROR_SYSTEM, "cannot connect to unix:%s: %s%s", address->local.sun_path,
            g_strerror(errno),
            errno == ENOENT || errno == ECONNREFUSED ? ". Start a server with `stackd serve`" : "");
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

int socket_listen(const struct socket_address *address, struct error *error) {
    if (!clear_the_way(address, error))
        return -1;
    int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* The file takes its mode from the socket, so it is never open to others. */
    if (descriptor >= 0 && fchmod(descriptor, S_IRUSR | S_IWUSR) == 0 &&
        bind(descriptor, (const struct sockaddr *)&address->local, sizeof address->local) == 0 &&
        listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    error_format(error, ERROR_SYSTEM, "cannot listen on unix:%s: %s", address->local.sun_path,
                 g_strerror(errno));
    scoped_close(&descriptor);
    return -1;
}

bool socket_peer_is_trusted(int socket) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}
