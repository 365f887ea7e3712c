#include "cli/commands.h"
#include "support/terminal.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <signal.h>
#include <unistd.h>

enum {
    OPTION_BACKGROUND = 0x100,
    PROGRESS_EVERY_US = 100000,
};

/* The library is loaded only here, since linking it would add milliseconds to every start. */
#define LOAD(library, function) ((__typeof__(function) *)dlsym(library, #function))

static bool is_background;

static error_t parse_option(int key, char *value, struct argp_state *state) {
    if (key == OPTION_BACKGROUND)
        is_background = true;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "give a build-id in hex, as `modules` reports it");
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        *(char **)state->input = g_ascii_strdown(value, -1);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){{"background", OPTION_BACKGROUND, NULL, OPTION_HIDDEN}, {0}},
    parse_option,
    "BUILD-ID",
    "Download a debug file from the servers in $DEBUGINFOD_URLS, however long it takes, and print "
    "its "
    "path. The other commands find it there.\v"
    "Example:\n"
    "  stackd fetch 93ac61ec5a8eb1396f9fbd350e3169a558528a40",
};

static int show_progress(debuginfod_client *client, long done, long total) {
    (void)client;
    static int64_t last_shown;
    if (g_get_monotonic_time() - last_shown < PROGRESS_EVERY_US)
        return 0;
    last_shown = g_get_monotonic_time();
    if (is_background)
        dprintf(STDOUT_FILENO, "%ld %ld\n", done, MAX(total, 0));
    else if (isatty(STDERR_FILENO))
        fprintf(stderr, TERMINAL_CLEAR_LINE "%ld of %ld bytes\r", done, MAX(total, 0));
    return 0;
}

int command_fetch(int argument_count, char **arguments) {
    g_autofree char *build_id = NULL;
    argp_parse(&parser, argument_count, arguments, 0, NULL, &build_id);
    if (is_background) { /* The download outlives whoever started it, and their terminal. */
        signal(SIGPIPE, SIG_IGN);
        setsid();
    }
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    debuginfod_client *client = library ? LOAD(library, debuginfod_begin)() : NULL;
    if (!client) {
        complain("cannot load %s; install the package libdebuginfod1", DEBUGINFOD_SONAME);
        return EXIT_FAILURE;
    }
    LOAD(library, debuginfod_set_progressfn)(client, show_progress);
    g_autofree char *path = NULL;
    int file =
        LOAD(library, debuginfod_find_debuginfo)(client, (unsigned char *)build_id, 0, &path);
    LOAD(library, debuginfod_end)(client);
    if (isatty(STDERR_FILENO))
        fputs(TERMINAL_CLEAR_LINE, stderr);
    if (file < 0) {
        complain("cannot download %s: %s", build_id,
                 file == -ENOSYS ? "DEBUGINFOD_URLS names no server" : g_strerror(-file));
        return EXIT_FAILURE;
    }
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    puts(absolute);
    return EXIT_SUCCESS;
}
