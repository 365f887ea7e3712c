#include "targets/remote/transport.h"

#include "support/scoped.h"
#include "support/socket.h"
#include "support/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    COMMAND_PATIENCE_US = 500000,
    COMMAND_POLL_US = 500,
};

bool transport_wait(const struct transport *transport, short events, int64_t deadline) {
    return socket_wait(transport->socket, events, deadline);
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
    transport->socket = socket_connect_by((struct sockaddr *)&local, sizeof local, deadline);
    return transport->socket >= 0 || refuse(address, errno, error);
}

/* The resolver takes no deadline, so it gets a thread, which may outlive whoever asked. */
struct lookup {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    struct endpoint endpoint;
    atomic_uint share_count;
    bool has_ended;
    int failure;
    struct addrinfo *list;
};

static void lookup_release(struct lookup *lookup) {
    if (--lookup->share_count > 0)
        return;
    g_clear_pointer(&lookup->list, freeaddrinfo);
    g_free(lookup);
}

static void *look_up(void *argument) {
    struct lookup *lookup = argument;
    struct addrinfo *list;
    int failure = endpoint_resolve(&lookup->endpoint, &list);
    pthread_mutex_lock(&lookup->lock);
    lookup->has_ended = true;
    lookup->failure = failure;
    lookup->list = failure ? NULL : list;
    pthread_cond_signal(&lookup->ended);
    pthread_mutex_unlock(&lookup->lock);
    lookup_release(lookup);
    return NULL;
}

static struct addrinfo *await_lookup(struct lookup *lookup, int64_t deadline, struct error *error) {
    SCOPED_LOCK(&lookup->lock);
    while (!lookup->has_ended && thread_wait_until(&lookup->ended, &lookup->lock, deadline))
        continue;
    if (!lookup->list)
        error_format(error, ERROR_REMOTE, "cannot find the host %.200s: %s", lookup->endpoint.host,
                     lookup->has_ended ? gai_strerror(lookup->failure)
                                       : "the resolver did not answer within the stub timeout");
    return g_steal_pointer(&lookup->list);
}

static struct addrinfo *resolve(const struct endpoint *endpoint, int64_t deadline,
                                struct error *error) {
    struct lookup *lookup = g_new(struct lookup, 1);
    *lookup = (struct lookup){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, *endpoint,
                              .share_count = 2};
    struct addrinfo *list = NULL;
    if (thread_start_detached(look_up, lookup)) {
        list = await_lookup(lookup, deadline, error);
    } else {
        lookup->share_count--;
        error_format(error, ERROR_SYSTEM, "cannot start a thread to look up %.200s",
                     endpoint->host);
    }
    lookup_release(lookup);
    return list;
}

static bool open_tcp(struct transport *transport, const char *address, int64_t deadline,
                     struct error *error) {
    struct endpoint endpoint;
    if (!endpoint_parse(address, 1, &endpoint))
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "\"%.200s\" is not an address of the form HOST:PORT or unix:PATH", address);
    struct addrinfo *list = resolve(&endpoint, deadline, error);
    if (!list)
        return false;
    transport->socket = socket_connect_tcp(list, deadline);
    int failure = errno;
    freeaddrinfo(list);
    return transport->socket >= 0 || refuse(address, failure, error);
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
