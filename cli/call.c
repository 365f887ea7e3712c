#include "cli/client.h"
#include "cli/commands.h"

struct call_options {
    struct link_options server;
    const char *method;
    cJSON *parameters;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct call_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->server;
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num == 0)
            options->method = value;
        else if (state->arg_num > 1)
            argp_error(state, "too many arguments; put the JSON in single quotes");
        else if (!cJSON_IsObject(options->parameters = cJSON_ParseWithOpts(value, NULL, true)))
            argp_error(state, "the parameters must be a JSON object, such as '{\"pid\": 1234}'");
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a method, such as hello");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    NULL,
    parse_option,
    "METHOD [JSON]",
    "Send one request to a running server, by default your own, and print the result.\v"
    "Examples:\n"
    "  stackd call hello\n"
    "  stackd call stacks '{\"pid\": 1234, \"count\": 5}'",
    (const struct argp_child[]){{&link_argp}, {0}},
};

int command_call(int argument_count, char **arguments) {
    struct call_options options = {0};
    argp_parse(&parser, argument_count, arguments, 0, NULL, &options);
    g_autoptr(cJSON) parameters = options.parameters;
    struct error error;
    struct client *client = client_create_remote(&options.server, &error);
    if (!client)
        return fail_with(&error);
    struct reply reply = client_call(client, options.method, parameters);
    int status = reply.result ? EXIT_SUCCESS : EXIT_FAILURE;
    if (reply.result)
        puts(reply.result->str);
    else
        complain("%s", json_string(reply.error, "message"));
    reply_deinit(&reply);
    client_destroy(client);
    return status;
}
