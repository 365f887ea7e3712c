#include "cli/server_link.h"

#include "protocol/envelope.h"
#include "server/peer.h"
#include "server/secrets.h"
#include "server/socket_address.h"
#include "support/scoped.h"

#include <fcntl.h>
#include <poll.h>

#define NAME_THE_SERVER "give --fingerprint, as the server printed it, or --ca-file"

enum {
    OPTION_SERVER = 0x300,
    OPTION_TOKEN,
    OPTION_TOKEN_FILE,
    OPTION_FINGERPRINT,
    OPTION_CA_FILE,
};

enum {
    READ_SIZE = 256 << 10,
    MAX_GREETING_SIZE = 1 << 20,
};

struct server_link {
    int socket;
    struct tls *tls;
    GString *input;
    int64_t deadline; /* For all up to the first reply over TCP; otherwise 0. */
};

const char *unix_path(const char *address) {
    size_t length = strlen("unix:");
    return g_ascii_strncasecmp(address, "unix:", length) == 0 ? address + length : NULL;
}

static bool wants_tls(const struct link_options *options) {
    return *options->fingerprint || options->ca_file;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct link_options *options = state->input;
    switch (key) {
    case OPTION_SERVER:
        options->address = value;
        return 0;
    case OPTION_TOKEN:
        argp_error(state, NO_TOKEN_ARGUMENT);
        return 0;
    case OPTION_TOKEN_FILE:
        options->token_file = value;
        return 0;
    case OPTION_FINGERPRINT:
        if (!tls_parse_fingerprint(value, options->fingerprint))
            argp_error(state, "--fingerprint takes \"sha256:\" and 64 hex digits");
        return 0;
    case OPTION_CA_FILE:
        options->ca_file = value;
        return 0;
    case ARGP_KEY_END:
        if ((options->token_file || wants_tls(options)) &&
            (!options->address || unix_path(options->address)))
            argp_error(state, "the options for TCP go with --server tcp:HOST:PORT");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp link_argp = {
    (const struct argp_option[]){
        {"server", OPTION_SERVER, "ADDRESS", 0,
         "Ask the running server at unix:PATH or tcp:HOST:PORT"},
        {"token", OPTION_TOKEN, "", OPTION_HIDDEN},
        {"token-file", OPTION_TOKEN_FILE, "FILE", 0,
         "A copy of a TCP server's token (default, on loopback: ~/.config/stackd/token)"},
        {"fingerprint", OPTION_FINGERPRINT, "SHA256", 0,
         "Use TLS, and trust only the certificate with this fingerprint"},
        {"ca-file", OPTION_CA_FILE, "FILE", 0,
         "Use TLS, and trust a certificate for HOST from one of these authorities"},
        {0},
    },
    parse_option,
};

/* If this fails, the server may still have said why. */
static void send_all(const struct server_link *link, const GString *text) {
    ssize_t count = 0;
    for (size_t done = 0; count >= 0 && done < text->len; done += count)
        count = TEMP_FAILURE_RETRY(
            send(link->socket, text->str + done, text->len - done, MSG_NOSIGNAL));
}

static void send_tls_output(struct server_link *link) {
    g_autoptr(GString) output = tls_take_output(link->tls);
    if (output)
        send_all(link, output);
}

static bool receive_more(struct server_link *link, struct error *error) {
    if (link->deadline &&
        (link->input->len > MAX_GREETING_SIZE || g_get_monotonic_time() > link->deadline ||
         !socket_wait(link->socket, POLLIN, link->deadline)))
        return FAIL(error, ERROR_SYSTEM, "the server did not answer within %d seconds",
                    CONNECT_PATIENCE_SECONDS);
    char buffer[READ_SIZE];
    ssize_t count = TEMP_FAILURE_RETRY(read(link->socket, buffer, sizeof buffer));
    if (count <= 0)
        return FAIL(error, ERROR_SYSTEM, "the server closed the connection");
    if (link->tls)
        return tls_receive(link->tls, buffer, count, link->input, error);
    g_string_append_len(link->input, buffer, count);
    return true;
}

static bool shake_hands(struct server_link *link, const char *host,
                        const struct link_options *options, struct error *error) {
    link->tls = tls_create_client(host, options->fingerprint, options->ca_file, error);
    while (link->tls && !tls_is_ready(link->tls)) {
        send_tls_output(link);
        if (!receive_more(link, error))
            return false;
    }
    return link->tls != NULL;
}

/* Any user can listen on a loopback port, even on [::1] beside our own server on 127.0.0.1. */
static bool check_plain_server(int socket, struct error *error) {
    if (!tcp_far_end(socket).is_loopback)
        return FAIL(error, ERROR_INVALID_PARAMS,
                    "a server beyond loopback must be verified: " NAME_THE_SERVER);
    return tcp_server_is_trusted(socket) ||
           FAIL(error, ERROR_PERMISSION_DENIED,
                "that port is not yours or root's, so the token was not sent. Start the server "
                "with --tls, and " NAME_THE_SERVER);
}

/* The default token opens this machine's servers, so it is never sent to another. */
static char *read_default_token(int socket, struct error *error) {
    g_autofree char *default_path = token_default_path();
    if (tcp_far_end(socket).is_loopback)
        return token_read(default_path, error);
    error_format(error, ERROR_INVALID_PARAMS,
                 "give --token-file, with a copy of the server's token file");
    return NULL;
}

static bool prepare_tcp(struct server_link *link, const char *host,
                        const struct link_options *options, char **token, struct error *error) {
    link->deadline = g_get_monotonic_time() + CONNECT_PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    fcntl(link->socket, F_SETFL, 0);
    return (wants_tls(options) ? shake_hands(link, host, options, error)
                               : check_plain_server(link->socket, error)) &&
           (*token || (*token = read_default_token(link->socket, error)));
}

struct server_link *server_link_create(const struct link_options *options, char **token,
                                       struct error *error) {
    struct socket_address address;
    if (!socket_address_parse(options->address, &address, error))
        return NULL;
    /* A pipe may take longer than the server would wait. */
    if (options->token_file && !(*token = token_read(options->token_file, error)))
        return NULL;
    int socket = socket_connect(&address, error);
    if (socket < 0)
        return NULL;
    struct server_link *link = g_new(struct server_link, 1);
    *link = (struct server_link){socket, .input = g_string_new(NULL)};
    if (address.is_tcp && !prepare_tcp(link, address.tcp.host, options, token, error))
        g_clear_pointer(&link, server_link_destroy);
    return link;
}

void server_link_destroy(struct server_link *link) {
    close(link->socket);
    g_clear_pointer(&link->tls, tls_destroy);
    g_string_free(link->input, true);
    g_free(link);
}

static GString *read_line(struct server_link *link) {
    const char *end;
    struct error error;
    for (size_t searched = 0;
         !(end = memchr(link->input->str + searched, '\n', link->input->len - searched));) {
        searched = link->input->len;
        if (!receive_more(link, &error))
            return g_string_new(NULL);
    }
    GString *line = link->input;
    size_t length = end - line->str;
    link->input = g_string_new_len(end + 1, (gssize)(line->len - length - 1));
    return g_string_truncate(line, length);
}

GString *server_link_ask(struct server_link *link, GString *request) {
    g_string_append_c(request, '\n');
    if (link->tls) {
        tls_send(link->tls, request->str, request->len);
        send_tls_output(link);
    } else {
        send_all(link, request);
    }
    GString *line;
    while (g_str_has_prefix((line = read_line(link))->str, NOTIFICATION_OPENING))
        g_string_free(line, true);
    link->deadline = 0;
    return line;
}
