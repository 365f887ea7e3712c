#include "server/dap/dap.h"
#include "cli/commands.h"

int command_dap(int argument_count, char **arguments) {
    g_autofree char *attach = dap_argument_names("attach");
    g_autofree char *launch = dap_argument_names("launch");
    g_autofree char *doc = g_strdup_printf(
        "Speak the Debug Adapter Protocol on standard input and output, for an editor.\v"
        "attach takes: %s.\n\nlaunch takes: %s.\n\n"
        "Examples, as an editor's command for the adapter:\n"
        "  stackd dap\n"
        "  ssh HOST stackd dap",
        attach, launch);
    /* With no parser of its own, argp hands the input to the child. */
    const struct argp parser = {.doc = doc,
                                .children = (const struct argp_child[]){{&service_argp}, {0}}};
    struct service_options options;
    argp_parse(&parser, argument_count, arguments, 0, NULL, &options);
    struct service service;
    service_init_from_options(&service, &options);
    service.allows_commands = true; /* The editor can launch any program as it is. */
    struct error error;
    bool ok = dap_run(&service, &error);
    service_deinit(&service);
    if (!ok)
        complain("%s", error.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
