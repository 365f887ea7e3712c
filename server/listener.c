#include "server/listener.h"

#include "server/log.h"
#include "server/peer.h"
#include "support/file.h"

#include <fcntl.h>
#include <unistd.h>

static bool check_peer(int socket, struct error *error) {
    return socket_peer_is_trusted(socket) ||
           FAIL(error, ERROR_PERMISSION_DENIED,
                "this server answers only uid %u and root; start a server of your own", geteuid());
}

static void refuse_peer(int socket, const struct error *why) {
    log_refusal(0, "a connection", why);
    g_autoptr(GString) text = g_string_new(NULL);
    envelope_append_error(text, NULL, why);
    g_string_append_c(text, '\n');
    file_write_all(socket, text->str, text->len);
    close(socket);
}

static void free_handle(uv_handle_t *handle) {
    g_free(handle);
}

/* libuv sheds connections when descriptors run out, where a plain accept would spin. */
static int accept_client(uv_stream_t *listener) {
    uv_pipe_t *client = g_new(uv_pipe_t, 1);
    uv_pipe_init(listener->loop, client, false);
    int socket = -1;
    if (uv_accept(listener, (uv_stream_t *)client) == 0 &&
        uv_fileno((uv_handle_t *)client, &socket) == 0)
        socket = fcntl(socket, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    uv_close((uv_handle_t *)client, free_handle);
    return socket;
}

static void on_connection(uv_stream_t *stream, int status) {
    const struct listener *listener = (struct listener *)stream;
    int socket = status == 0 ? accept_client(stream) : -1;
    if (socket < 0)
        return;
    struct error error;
    if (listener->address.is_tcp)
        connection_open_tcp(listener->host, socket, &listener->entrance);
    else if (check_peer(socket, &error) && connection_host_has_room(listener->host, &error))
        connection_open(listener->host, socket, socket);
    else
        refuse_peer(socket, &error);
}

void listener_init(struct listener *listener, struct connection_host *host,
                   const struct socket_address *address, int socket) {
    *listener = (struct listener){.host = host, .address = *address};
    if (!address->is_tcp)
        lstat(address->local.sun_path, &listener->file);
    uv_pipe_init(host->loop, &listener->stream, false);
    uv_pipe_open(&listener->stream, socket);
    uv_listen((uv_stream_t *)&listener->stream, SOMAXCONN, on_connection);
}

/* Someone may have removed it, and started another server there. */
static bool has_own_file(const struct listener *listener) {
    struct stat now;
    return lstat(listener->address.local.sun_path, &now) == 0 &&
           now.st_dev == listener->file.st_dev && now.st_ino == listener->file.st_ino;
}

void listener_deinit(struct listener *listener) {
    if (!listener->address.is_tcp && has_own_file(listener))
        unlink(listener->address.local.sun_path);
    uv_close((uv_handle_t *)&listener->stream, NULL);
}
