#include "cli/client.h"
#include "cli/commands.h"
#include "cli/page.h"
#include "cli/process_list.h"
#include "cli/remote_dump.h"
#include "cli/search_options.h"
#include "cli/stack_text.h"
#include "modules/files/debug_fetcher.h"
#include "protocol/view.h"

#include <unistd.h>

enum {
    OPTION_JSON = 0x100,
    OPTION_TREE,
    OPTION_MAX_FRAMES,
    OPTION_CONSISTENT,
    OPTION_GROUP,
    OPTION_REMOTE,
    OPTION_CORE,
    OPTION_CONTINUE,
    OPTION_STUB_TIMEOUT,
};

struct dump_options {
    struct service_options service;
    GArray *pids;
    cJSON *parameters; /* Of `stacks`. */
    struct link_options server;
    bool is_json;
    bool is_tree;
    bool is_remote;
    bool continues;
};

static cJSON *remote_address(const char *address) {
    if (!unix_path(address))
        return cJSON_CreateString(address);
    g_autoptr(cJSON) path = absolute_path(unix_path(address));
    g_autofree char *absolute = g_strconcat("unix:", path->valuestring, NULL);
    return cJSON_CreateString(absolute);
}

static cJSON *stub_timeout(struct argp_state *state, const char *text) {
    int64_t milliseconds = (parse_duration(state, "--stub-timeout", text) + 999) / 1000;
    if (milliseconds == 0)
        argp_error(state, "--stub-timeout must be more than 0");
    return cJSON_CreateNumber((double)MIN(milliseconds, INT32_MAX));
}

static void check_choice_of_target(struct argp_state *state, struct dump_options *options) {
    bool is_live = options->is_remote || options->pids->len > 0;
    if (is_live == (parameter_get(options->parameters, "core") != NULL))
        argp_error(state, is_live ? "--core goes with neither pids nor --remote"
                                  : "give the pid of a process, or --remote or --core");
    if (!options->is_remote &&
        (options->continues || parameter_get(options->parameters, "stubTimeoutMs")))
        argp_error(state, "--continue and --stub-timeout go with --remote");
    if (options->is_tree && (!is_live || options->is_remote ||
                             (options->server.address && !unix_path(options->server.address))))
        argp_error(state, "--tree is for processes on this machine");
    if (options->continues && options->pids->len > 1)
        argp_error(state, "--continue takes one process");
    if (options->pids->len == 0) /* Whichever the stub or the core has. */
        g_array_append_vals(options->pids, &(int){0}, 1);
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct dump_options *options = state->input;
    cJSON *parameters = options->parameters;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->service;
        state->child_inputs[1] = &options->server;
        state->child_inputs[2] = parameters;
        break;
    case ARGP_KEY_ARG:
        g_array_append_vals(options->pids,
                            &(int){(int)parse_number(state, "a pid", value, 1, INT32_MAX)}, 1);
        break;
    case ARGP_KEY_END:
        check_choice_of_target(state, options);
        if (!options->is_json) /* The text has a grouping of its own. */
            cJSON_DeleteItemFromObject(parameters, "group");
        break;
    case OPTION_REMOTE:
        options->is_remote = true;
        parameter_set(parameters, "remote", remote_address(value));
        break;
    case OPTION_CORE:
        if (parameter_get(parameters, "core"))
            argp_error(state, "--core takes one file");
        parameter_set(parameters, "core", absolute_path(value));
        break;
    case OPTION_CONTINUE:
        options->continues = true;
        break;
    case OPTION_STUB_TIMEOUT:
        parameter_set(parameters, "stubTimeoutMs", stub_timeout(state, value));
        break;
    case OPTION_JSON:
        options->is_json = true;
        break;
    case OPTION_TREE:
        options->is_tree = true;
        break;
    case OPTION_MAX_FRAMES:
        parameter_set(
            parameters, "count",
            cJSON_CreateNumber((double)parse_number(state, "--max-frames", value, 1, INT32_MAX)));
        break;
    case OPTION_CONSISTENT:
    case OPTION_GROUP:
        parameter_set(parameters, key == OPTION_GROUP ? "group" : "consistent", cJSON_CreateTrue());
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"json", OPTION_JSON, NULL, 0, "Print JSON, for programs"},
        {"tree", OPTION_TREE, NULL, 0, "Include the descendants of each process"},
        {"max-frames", OPTION_MAX_FRAMES, "N", 0, "Show only the top N frames of each thread"},
        {"consistent", OPTION_CONSISTENT, NULL, 0, "Take all threads at one instant"},
        {"group", OPTION_GROUP, NULL, 0,
         "Merge threads with the same stack in JSON, as in the text"},
        {"remote", OPTION_REMOTE, "ADDRESS", 0,
         "Ask a stub such as gdbserver, at HOST:PORT, unix:PATH or '| COMMAND'. Give pids only to "
         "one that is to attach to them"},
        {"core", OPTION_CORE, "FILE", 0, "Read a core file, from the kernel, gcore or qemu-user"},
        {"continue", OPTION_CONTINUE, NULL, 0,
         "Run the remote program until it crashes, and dump it then"},
        {"stub-timeout", OPTION_STUB_TIMEOUT, "SECONDS", 0,
         "How long the stub may take over each reply (default 10)"},
        {0},
    },
    parse_option,
    "PID...\n--remote ADDRESS [PID...]\n--core FILE",
    "Print the stack of every thread, without waking those that are blocked.\v"
    "Examples:\n"
    "  stackd dump 1234\n"
    "  stackd dump --max-frames 10 $(pidof nginx)\n"
    "  stackd dump --remote host:2345\n"
    "  stackd dump --core core --executable ./app\n"
    "  stackd dump --json 1234 > stacks.json",
    .children = (const struct argp_child[]){{&service_argp}, {&link_argp}, {&search_argp}, {0}},
};

/* The processes that were named, and with --tree their descendants, each once. */
static GArray *list_processes(const struct dump_options *options) {
    GArray *processes = g_array_new(false, false, sizeof(struct tree_member));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < options->pids->len; i++) {
        struct tree_member named = {g_array_index(options->pids, int, i)};
        g_autoptr(GArray) tree = options->is_tree ? tree_list(named.pid) : NULL;
        if (!tree || tree->len == 0)
            g_array_append_val(processes, named);
        for (size_t j = 0; tree && j < tree->len; j++) {
            const struct tree_member *member = &g_array_index(tree, struct tree_member, j);
            if (g_hash_table_add(seen, GINT_TO_POINTER(member->pid)))
                g_array_append_vals(processes, member, 1);
        }
    }
    return processes;
}

static void print_process(const struct reply *reply, const struct tree_member *process,
                          bool is_json, size_t *printed_count) {
    if (reply->error)
        complain("%s", json_string(reply->error, "message"));
    if ((is_json || reply->result) && (*printed_count)++ > 0)
        putchar(is_json ? ',' : '\n');
    if (is_json)
        print_process_json(stdout, reply, process);
    else if (reply->result)
        print_stacks(stdout, reply->result, wants_colour(STDOUT_FILENO));
}

static int dump_all(struct client *client, const struct dump_options *options,
                    struct debug_fetcher *fetcher) {
    g_autoptr(GArray) processes = list_processes(options);
    int status = EXIT_SUCCESS;
    size_t printed_count = 0;
    if (options->is_json)
        fputs(PROCESS_LIST_OPENING, stdout);
    else if (options->is_tree)
        print_outline(stdout, processes);
    for (size_t i = 0; i < processes->len; i++) {
        const struct tree_member *process = &g_array_index(processes, struct tree_member, i);
        parameter_set(options->parameters, "pid",
                      process->pid ? cJSON_CreateNumber(process->pid) : cJSON_CreateNull());
        struct reply reply = options->is_remote
                                 ? remote_dump(client, options->parameters, options->continues)
                                 : client_call(client, "stacks", options->parameters);
        if (fetcher && i + 1 == processes->len)
            debug_fetcher_leave(fetcher);
        if (!has_left_tree(&reply, process)) {
            print_process(&reply, process, options->is_json, &printed_count);
            status = reply.error ? EXIT_FAILURE : status;
        }
        reply_deinit(&reply);
    }
    if (options->is_json)
        fputs(PROCESS_LIST_CLOSING, stdout);
    return status;
}

int command_dump(int argument_count, char **arguments) {
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(int));
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    struct dump_options options = {.pids = pids, .parameters = parameters};
    argp_parse(&parser, argument_count, arguments, 0, NULL, &options);
    struct service service;
    service_init_from_options(&service, &options.service);
    service.allows_commands = true;
    struct error error;
    struct client *client = options.server.address ? client_create_remote(&options.server, &error)
                                                   : client_create_local(&service);
    int status = client ? dump_all(client, &options, service.fetcher) : fail_with(&error);
    g_clear_pointer(&client, client_destroy);
    service_deinit(&service);
    return status;
}
