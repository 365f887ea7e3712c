#include "cli/commands.h"
#include "cli/server_link.h"
#include "server/log.h"
#include "server/secrets.h"
#include "server/server.h"

enum {
    OPTION_LISTEN = 0x100,
    OPTION_STDIO,
    OPTION_TOKEN,
    OPTION_TOKEN_FILE,
    OPTION_TLS,
    OPTION_CERTIFICATE,
    OPTION_KEY,
    OPTION_ALLOW_REMOTES,
    OPTION_LOG_LEVEL,
};

struct serve_options {
    struct service_options service;
    GArray *addresses;
    struct server_options server;
    bool uses_stdio;
    bool uses_tcp;
};

static void add_address(struct argp_state *state, const char *text) {
    struct serve_options *options = state->input;
    struct socket_address address;
    struct error error;
    if (!socket_address_parse(text, &address, &error)) {
        complain("%s", error.message);
        exit(text ? EXIT_USAGE : EXIT_FAILURE);
    }
    g_array_append_val(options->addresses, address);
    options->uses_tcp |= address.is_tcp;
}

static void set_log_level(struct argp_state *state, const char *name) {
    for (enum log_level level = 0; log_level_names[level]; level++) {
        if (g_ascii_strcasecmp(name, log_level_names[level]) == 0) {
            log_set_level(level);
            return;
        }
    }
    argp_error(state, "--log-level is error, warning or info");
}

static void finish_options(struct argp_state *state, struct serve_options *options) {
    struct server_options *server = &options->server;
    if (options->uses_stdio && options->addresses->len > 0)
        argp_error(state, "give --listen or --stdio, not both");
    if (server->key_file && !server->certificate_file)
        argp_error(state, "--tls-key goes with --tls-cert");
    if (!options->uses_tcp &&
        (server->token_file || server->has_tls_on_loopback || server->allows_remotes))
        argp_error(state, "the options for TCP go with --listen tcp:HOST:PORT");
    if (!options->uses_stdio && options->addresses->len == 0)
        add_address(state, NULL);
    if (!server->key_file)
        server->key_file = server->certificate_file;
    server->addresses = (struct socket_address *)options->addresses->data;
    server->address_count = options->addresses->len;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct serve_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->service;
        return 0;
    case OPTION_LISTEN:
        add_address(state, value);
        return 0;
    case OPTION_STDIO:
        options->uses_stdio = true;
        return 0;
    case OPTION_TOKEN_FILE:
        options->server.token_file = value;
        return 0;
    case OPTION_CERTIFICATE:
        options->server.certificate_file = value;
        options->server.has_tls_on_loopback = true;
        return 0;
    case OPTION_TLS:
        options->server.has_tls_on_loopback = true;
        return 0;
    case OPTION_KEY:
        options->server.key_file = value;
        return 0;
    case OPTION_ALLOW_REMOTES:
        options->server.allows_remotes = true;
        return 0;
    case OPTION_LOG_LEVEL:
        set_log_level(state, value);
        return 0;
    case OPTION_TOKEN:
        argp_error(state, NO_TOKEN_ARGUMENT);
        return 0;
    case ARGP_KEY_END:
        finish_options(state, options);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"listen", OPTION_LISTEN, "ADDRESS", 0,
         "unix:PATH or tcp:HOST:PORT; may be repeated (default: a socket private to you)"},
        {"stdio", OPTION_STDIO, NULL, 0, "Serve one client on standard input and output"},
        {"token", OPTION_TOKEN, "", OPTION_HIDDEN},
        {"token-file", OPTION_TOKEN_FILE, "FILE", 0,
         "The token that TCP clients must give; made if missing (default ~/.config/stackd/token)"},
        {"tls", OPTION_TLS, NULL, 0, "Use TLS on loopback too; elsewhere it is always used"},
        {"tls-cert", OPTION_CERTIFICATE, "FILE", 0,
         "Use TLS with this PEM certificate chain, not one that stackd makes"},
        {"tls-key", OPTION_KEY, "FILE", 0, "Its key, if that is in another file"},
        {"allow-remotes", OPTION_ALLOW_REMOTES, NULL, 0,
         "Let clients beyond loopback have this server connect to stubs"},
        {"log-level", OPTION_LOG_LEVEL, "LEVEL", 0,
         "error (the default); warning, which logs each refusal; or info, which adds each attach "
         "and detach"},
        {0},
    },
    parse_option,
    .doc = "Answer JSON-RPC requests for stacks.\v"
           "Examples:\n"
           "  stackd serve\n"
           "  stackd serve --listen unix:/tmp/my.sock\n"
           "  stackd serve --listen tcp:0.0.0.0:7070\n"
           "  stackd serve --stdio < requests.jsonl",
    .children = (const struct argp_child[]){{&service_argp}, {0}},
};

int command_serve(int argument_count, char **arguments) {
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(struct socket_address));
    struct serve_options options = {.addresses = addresses};
    argp_parse(&parser, argument_count, arguments, 0, NULL, &options);
    struct service service;
    service_init_from_options(&service, &options.service);
    struct error error;
    g_autofree char *default_token_file = token_default_path();
    if (!options.server.token_file)
        options.server.token_file = default_token_file;
    bool ok = server_run(&service, &options.server, &error);
    service_deinit(&service);
    if (!ok)
        complain("%s", error.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
