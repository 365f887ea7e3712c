#include "cli/commands.h"
#include "support/scoped.h"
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

static char *parse_build_id(struct argp_state *state, const char *text) {
    char *id = g_strstrip(g_ascii_strdown(text, -1));
    size_t length = strspn(id, "0123456789abcdef");
    if (length == 0 || length % 2 != 0 || id[length] != '\0') {
        g_free(id);
        argp_error(state, "a build-id is an even number of hex digits, as `modules` reports it");
        return NULL;
    }
    return id;
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    if (key == OPTION_BACKGROUND)
        is_background = true;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "give a build-id in hex, as `modules` reports it");
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        *(char **)state->input = parse_build_id(state, value);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){{"background", OPTION_BACKGROUND, NULL, OPTION_HIDDEN}, {0}},
    parse_option,
    "BUILD-ID",
    "Download a debug file from the servers in $DEBUGINFOD_URLS, however long it takes, and print "
    "its path. The other commands find it there.\v"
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
    else if (total > 0 && isatty(STDERR_FILENO))
        fprintf(stderr, TERMINAL_CLEAR_LINE "%ld of %ld bytes\r", done, total);
    return 0;
}

/* The file's absolute path, or NULL. */
static char *download(const char *build_id, struct error *error) {
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    debuginfod_client *client = library ? LOAD(library, debuginfod_begin)() : NULL;
    if (!client) {
        error_format(error, ERROR_SYSTEM, "cannot load %s; install the package libdebuginfod1",
                     DEBUGINFOD_SONAME);
        return NULL;
    }
    LOAD(library, debuginfod_set_progressfn)(client, show_progress);
    g_autofree char *path = NULL;
    SCOPED_DESCRIPTOR file =
        LOAD(library, debuginfod_find_debuginfo)(client, (unsigned char *)build_id, 0, &path);
    LOAD(library, debuginfod_end)(client);
    if (file == -ENOENT)
        error_format(error, ERROR_BAD_FILE, "no server has a debug file with the build-id %s",
                     build_id);
    else if (file < 0)
        error_format(error, ERROR_SYSTEM, "cannot download %s: %s", build_id,
                     file == -ENOSYS ? "DEBUGINFOD_URLS names no server" : g_strerror(-file));
    return file < 0 ? NULL : g_canonicalize_filename(path, NULL);
}

int command_fetch(int argument_count, char **arguments) {
    g_autofree char *build_id = NULL;
    argp_parse(&parser, argument_count, arguments, 0, NULL, &build_id);
    if (is_background) { /* The download outlives whoever started it, and their terminal. */
        signal(SIGPIPE, SIG_IGN);
        setsid();
    }
    struct error error;
    g_autofree char *path = download(build_id, &error);
    if (isatty(STDERR_FILENO))
        fputs(TERMINAL_CLEAR_LINE, stderr);
    if (path || is_background)
        puts(path ? path : error.message);
    else
        complain("%s", error.message);
    return path ? EXIT_SUCCESS : EXIT_FAILURE;
}
