#include "cli/commands.h"
#include "cli/run_supervisor.h"

#include <fcntl.h>
#include <unistd.h>

enum {
    OPTION_TIMEOUT = 't',
    OPTION_KILL_AFTER = 'k',
    OPTION_CATCH = 0x100,
    OPTION_REPORT,
    OPTION_LISTEN,
    DEFAULT_GRACE_US = 5 * G_USEC_PER_SEC,
};

struct run_options {
    int64_t timeout_us; /* 0 for none. */
    int64_t grace_us;
    bool catches;
    const char *report;
    bool listens;
    struct socket_address address;
    char **words;
};

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct run_options *options = state->input;
    switch (key) {
    case OPTION_TIMEOUT:
        options->timeout_us = parse_duration(state, "--timeout", value);
        break;
    case OPTION_KILL_AFTER:
        options->grace_us = parse_duration(state, "--kill-after", value);
        break;
    case OPTION_CATCH:
        options->catches = true;
        break;
    case OPTION_REPORT:
        options->report = value;
        break;
    case OPTION_LISTEN:
        options->listens = true;
        if (!socket_address_parse(value, &options->address, &(struct error){0}) ||
            options->address.is_tcp)
            argp_error(state, "--listen takes unix:PATH, with a path of at most 107 bytes");
        break;
    case ARGP_KEY_ARG: /* The rest are the command's, options too. */
        options->words = state->argv + state->next - 1;
        state->next = state->argc;
        break;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "give a command to run");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"timeout", OPTION_TIMEOUT, "SECONDS", 0,
         "After this long, dump the command's processes and end them. It may have a unit: ms, s, "
         "m, h or d. 0 means never"},
        {"kill-after", OPTION_KILL_AFTER, "SECONDS", 0,
         "How long they get between SIGTERM and SIGKILL (default 5)"},
        {"catch", OPTION_CATCH, NULL, 0, "Trace the processes, and dump any that crashes"},
        {"report", OPTION_REPORT, "FILE", 0, "Also write the stacks to FILE, as JSON"},
        {"listen", OPTION_LISTEN, "unix:PATH", 0,
         "Serve JSON-RPC here meanwhile. Yama lets this server read the command's processes"},
        {0},
    },
    parse_option,
    "-- COMMAND [ARGUMENT...]",
    "Run a command, and print its stacks on stderr if it hangs or crashes.\v"
    "The exit status is the command's; or 124 after a timeout, 125 if stackd failed, 126 if the "
    "command cannot be run, and 127 if it is not found.\n\n"
    "Examples:\n"
    "  stackd run --timeout 60 -- ./test_server\n"
    "  stackd run --timeout 20m --catch --report stacks.json -- make check",
};

/* Otherwise a file of ours could become stderr. The command still finds them closed. */
static void fill_closed_streams(void) {
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    close(descriptor);
}

static void report_timeout(struct supervisor *supervisor, const struct run_options *options) {
    g_autofree char *heading = supervisor->has_alarm
                                   ? g_strdup_printf("%s timed out, by SIGALRM", options->words[0])
                                   : g_strdup_printf("%s timed out after %g s", options->words[0],
                                                     (double)options->timeout_us / G_USEC_PER_SEC);
    reporter_add_tree(supervisor->reporter, heading);
}

/* An empty report would otherwise say that nothing crashed. */
static void mention_untraced(struct untraced untraced) {
    static const char *const reasons[] = {[EXEMPT_SANITIZER] = "has a sanitizer",
                                          [EXEMPT_DEBUGGER] = "uses ptrace",
                                          [EXEMPT_PRIVILEGED] = "is setuid or the like"};
    if (untraced.count == 1)
        complain("--catch would have missed a crash in %s, which %s", untraced.name,
                 reasons[untraced.reason]);
    else if (untraced.count > 1)
        complain("--catch would have missed a crash in %zu processes, such as %s, which %s",
                 untraced.count, untraced.name, reasons[untraced.reason]);
}

/* Nothing is written to stderr from here until the tree has been ended, as that might block. */
static int supervise(struct supervisor *supervisor, const struct run_options *options) {
    int64_t deadline = g_get_monotonic_time() + (options->timeout_us ? options->timeout_us : NEVER);
    bool is_late = !supervisor_await_command(supervisor, deadline);
    if (is_late)
        report_timeout(supervisor, options);
    supervisor_await_reporter(supervisor);
    struct error error;
    bool is_saved = reporter_save(supervisor->reporter, &error);
    if (is_late && !supervisor_end_tree(supervisor, options->grace_us))
        complain(
            "some processes outlived SIGKILL: they are another user's, or stuck in the kernel");
    if (!is_saved)
        complain("%s", error.message);
    bool is_finished = reporter_finish(supervisor->reporter);
    if (is_finished) {
        if (!is_late && supervisor->wait_status != 0)
            mention_untraced(supervisor_untraced(supervisor));
        g_clear_pointer(&supervisor->catcher, catcher_destroy);
        reporter_destroy(supervisor->reporter);
    }
    int status = is_late ? EXIT_TIMED_OUT : launch_end_like(supervisor->wait_status);
    status = status == 0 && !is_saved ? EXIT_RUN_FAILED : status;
    if (!is_finished)
        _exit(status);
    return status;
}

int command_run(int argument_count, char **arguments) {
    struct run_options options = {.grace_us = DEFAULT_GRACE_US};
    argp_parse(&parser, argument_count, arguments, ARGP_IN_ORDER, NULL, &options);
    fill_closed_streams();
    struct error error;
    struct supervisor supervisor = {reporter_create(options.report, &error)};
    if (supervisor.reporter &&
        launch_command(&supervisor.launch, options.words, options.listens ? &options.address : NULL,
                       &error) &&
        supervisor_start(&supervisor, options.catches, &error))
        return supervise(&supervisor, &options);
    g_clear_pointer(&supervisor.reporter, reporter_destroy);
    complain("%s", error.message);
    return EXIT_RUN_FAILED;
}
