#include "cli/commands.h"
#include "server/server.h"

enum {
    OPTION_LISTEN = 0x100,
    OPTION_STDIO,
};

struct serve_options {
    struct service_options service;
    GArray *addresses;
    bool uses_stdio;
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
    case ARGP_KEY_END:
        if (options->uses_stdio && options->addresses->len > 0)
            argp_error(state, "give --listen or --stdio, not both");
        if (!options->uses_stdio && options->addresses->len == 0)
            add_address(state, NULL);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"listen", OPTION_LISTEN, "unix:PATH", 0,
         "Listen here; may be repeated (default: a socket private to you)"},
        {"stdio", OPTION_STDIO, NULL, 0, "Serve one client on standard input and output"},
        {0},
    },
    parse_option,
    .doc = "Answer JSON-RPC requests for stacks.\v"
           "Examples:\n"
           "  stackd serve\n"
           "  stackd serve --listen unix:/tmp/my.sock\n"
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
    bool ok =
        server_run(&service, (struct socket_address *)addresses->data, addresses->len, &error);
    service_deinit(&service);
    if (!ok)
        complain("%s", error.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
