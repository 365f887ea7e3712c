#include "cli/commands.h"
#include "protocol/json.h"

const char *argp_program_version = "stackd " STACKD_VERSION;

static const struct {
    const char *name;
    command *run;
    const char *summary;
} commands[] = {
    {"dump", command_dump, "Print the stack of every thread of a process"},
    {"run", command_run, "Run a command, and print its stacks if it hangs or crashes"},
    {"sample", command_sample, "Show where a process spends its time, as a flame graph"},
    {"serve", command_serve, "Answer JSON-RPC requests on a Unix socket, TCP or stdio"},
    {"call", command_call, "Send one request to a server and print the result"},
    {"dap", command_dap, "Speak the Debug Adapter Protocol, for an editor"},
    {"fetch", command_fetch, "Download a debug file from debuginfod"},
};

static void print_usage(FILE *out) {
    fputs("Usage: stackd COMMAND [ARGUMENT...]\n\n", out);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        fprintf(out, "  %-7s %s\n", commands[i].name, commands[i].summary);
    fputs("\nTry `stackd dump PID`, or `stackd COMMAND --help`.\n", out);
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

int main(int argument_count, char **arguments) {
    cJSON_InitHooks(&(cJSON_Hooks){g_malloc, g_free});
    argp_err_exit_status = EXIT_USAGE;
    if (argument_count == 3 && is_help(arguments[1])) {
        arguments[1] = arguments[2];
        arguments[2] = "--help";
    } else if (argument_count == 3 && strcmp(arguments[2], "-h") == 0) {
        arguments[2] = "--help";
    }
    const char *word = argument_count > 1 ? arguments[1] : "";
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(word, commands[i].name) != 0)
            continue;
        char title[32];
        snprintf(title, sizeof title, "stackd %s", word);
        arguments[1] = title;
        return finish_output(commands[i].run(argument_count - 1, arguments + 1));
    }
    if (strcmp(word, "--version") == 0 || strcmp(word, "-V") == 0) {
        puts(argp_program_version);
        return finish_output(EXIT_SUCCESS);
    }
    if (is_help(word)) {
        print_usage(stdout);
        return finish_output(EXIT_SUCCESS);
    }
    if (*word)
        complain("there is no command \"%s\"", word);
    print_usage(stderr);
    return EXIT_USAGE;
}
