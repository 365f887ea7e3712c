#include "server/server.h"

#include "server/descriptors.h"
#include "server/listener.h"
#include "server/peer.h"
#include "server/secrets.h"
#include "server/standard_streams.h"
#include "support/container.h"
#include "support/terminal.h"
#include "targets/process/process.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum {
    SHUTDOWN_PATIENCE_MS = 3000,
    MAX_REPRIEVES = 20,
};

static const int stop_signals[] = {STOP_SIGNALS};

struct server {
    struct connection_host host;
    uv_loop_t loop;
    uv_signal_t signals[G_N_ELEMENTS(stop_signals)];
    struct tidier tidier;
    uv_timer_t patience;
    unsigned reprieve_count;
    struct listener *listeners;
    size_t listener_count;
    struct gate gate;
    struct tls_identity *identity;
    GThread *thread; /* These are for server_start. */
    uv_async_t stop_request;
    int exit_status;
};

static void stop_if_idle(struct connection_host *host) {
    struct server *server = (struct server *)host;
    if (server->listener_count == 0 && host->connections.length == 0 && !server->tidier.is_at_work)
        uv_stop(&server->loop);
}

static void on_tidied(struct tidier *tidier) {
    stop_if_idle(&CONTAINER_OF(tidier, struct server, tidier)->host);
}

static void stop_listening(struct server *server) {
    while (server->listener_count > 0)
        listener_deinit(&server->listeners[--server->listener_count]);
}

/* A job is stuck in the kernel. Exiting lets go of every target just as well, except a remote,
 * which would stay frozen. Its link may merely be slow. */
static void on_impatience(uv_timer_t *timer) {
    struct server *server = timer->loop->data;
    if (server->host.service->remote_count == 0 || server->reprieve_count++ == MAX_REPRIEVES)
        _exit(server->exit_status);
}

static void begin_to_stop(struct server *server) {
    stop_listening(server);
    for (GList *item = server->host.connections.head; item; item = item->next)
        connection_abort(item->data);
    if (!uv_is_active((uv_handle_t *)&server->patience))
        uv_timer_start(&server->patience, on_impatience, SHUTDOWN_PATIENCE_MS,
                       SHUTDOWN_PATIENCE_MS);
    stop_if_idle(&server->host);
}

static void on_stop_signal(uv_signal_t *handle, int signal_number) {
    (void)signal_number;
    begin_to_stop(handle->loop->data);
}

static void on_stop_request(uv_async_t *handle) {
    begin_to_stop(handle->loop->data);
}

static void server_init(struct server *server, struct service *service) {
    process_targets_keep_files_open();
    service->descriptor_limit = descriptors_limit();
    *server = (struct server){.host = {&server->loop, service, .on_closed = stop_if_idle}};
    uv_loop_init(&server->loop);
    server->loop.data = server;
    server->host.workers = workers_create(&server->loop);
    server->tidier = (struct tidier){service, server->host.workers, on_tidied};
    tidier_init(&server->tidier, &server->loop);
    server->host.tidier = &server->tidier;
    server->host.waiting_room = waiting_room_create(&server->loop);
    uv_timer_init(&server->loop, &server->host.hang_up_check);
    server->host.hang_up_check.data = &server->host;
    uv_timer_init(&server->loop, &server->patience);
    uv_async_init(&server->loop, &server->stop_request, on_stop_request);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        uv_signal_init(&server->loop, &server->signals[i]);
}

static void take_signals(struct server *server) {
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++) {
        struct sigaction inherited;
        sigaction(stop_signals[i], NULL, &inherited);
        if (stop_signals[i] != SIGHUP || inherited.sa_handler != SIG_IGN) /* As under nohup. */
            uv_signal_start(&server->signals[i], on_stop_signal, stop_signals[i]);
    }
}

static void server_deinit(struct server *server) {
    stop_listening(server);
    tidier_deinit(&server->tidier);
    workers_destroy(server->host.workers);
    waiting_room_destroy(server->host.waiting_room);
    uv_close((uv_handle_t *)&server->host.hang_up_check, NULL);
    uv_close((uv_handle_t *)&server->patience, NULL);
    uv_close((uv_handle_t *)&server->stop_request, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(stop_signals); i++)
        uv_close((uv_handle_t *)&server->signals[i], NULL);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    uv_loop_close(&server->loop);
    g_free(server->listeners);
    g_free(server->gate.token);
    g_clear_pointer(&server->identity, tls_identity_destroy);
}

static bool open_entrance(struct server *server, const struct server_options *options,
                          struct entrance *entrance, int socket, struct error *error) {
    bool is_beyond_loopback = !tcp_near_end(socket).is_loopback;
    bool has_tls = is_beyond_loopback || options->has_tls_on_loopback;
    if (!server->gate.token &&
        !(server->gate.token = token_read_or_generate(options->token_file, error)))
        return false;
    if (has_tls && !server->identity)
        server->identity =
            options->certificate_file
                ? given_identity_create(options->certificate_file, options->key_file, error)
                : own_identity_create(error);
    *entrance = (struct entrance){&server->gate, has_tls ? server->identity : NULL,
                                  is_beyond_loopback, options->allows_remotes};
    return !has_tls || server->identity;
}

/* In one write, so that whoever has seen the first line can read the rest. */
static void announce(const struct server *server, const struct server_options *options) {
    g_autoptr(GString) lines = g_string_new(NULL);
    for (size_t i = 0; i < server->listener_count; i++) {
        g_autofree char *address = socket_address_text(&server->listeners[i].address);
        g_autofree char *shown = terminal_text(address);
        g_string_append_printf(lines, "listening on %s\n", shown);
    }
    if (server->gate.token) {
        g_autofree char *shown = terminal_text(options->token_file);
        g_string_append_printf(lines, "token file: %s\n", shown);
    }
    if (server->identity)
        g_string_append_printf(lines, "TLS fingerprint: %s\n",
                               tls_identity_fingerprint(server->identity));
    fputs(lines->str, stderr);
}

static bool serve_sockets(struct server *server, const struct server_options *options,
                          struct error *error) {
    server->listeners = g_new0(struct listener, options->address_count);
    for (size_t i = 0; i < options->address_count; i++) {
        struct socket_address address = options->addresses[i];
        int socket = socket_listen(&address, error);
        if (socket < 0)
            return false;
        struct listener *listener = &server->listeners[server->listener_count++];
        listener_init(listener, &server->host, &address, socket);
        if (address.is_tcp && !open_entrance(server, options, &listener->entrance, socket, error))
            return false;
    }
    take_signals(server); /* No sooner: reading a token or a key may block. */
    announce(server, options);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    return true;
}

static bool serve_standard_streams(struct server *server, struct error *error) {
    struct standard_streams streams;
    if (!standard_streams_init(&streams))
        return FAIL(error, ERROR_SYSTEM, "cannot use standard input and output: %s",
                    g_strerror(errno));
    take_signals(server);
    fputs("listening on stdio\n", stderr);
    connection_open(&server->host, streams.input, streams.output);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    standard_streams_deinit(&streams);
    return true;
}

bool server_run(struct service *service, const struct server_options *options,
                struct error *error) {
    struct server server;
    server_init(&server, service);
    bool ok = options->address_count > 0 ? serve_sockets(&server, options, error)
                                         : serve_standard_streams(&server, error);
    server_deinit(&server);
    return ok;
}

static void *run_loop(void *loop) {
    uv_run(loop, UV_RUN_DEFAULT);
    return NULL;
}

struct server *server_start(struct service *service, const struct socket_address *address,
                            int socket) {
    struct server *server = g_new(struct server, 1);
    server_init(server, service);
    server->listeners = g_new0(struct listener, 1);
    listener_init(&server->listeners[server->listener_count++], &server->host, address, socket);
    server->thread = g_thread_new("server", run_loop, &server->loop);
    return server;
}

void server_stop(struct server *server, int exit_status) {
    server->exit_status = exit_status;
    uv_async_send(&server->stop_request);
    g_thread_join(server->thread);
    server_deinit(server);
    g_free(server);
}
