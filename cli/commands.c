#include "cli/commands.h"

#include "modules/files/debug_fetcher.h"
#include "support/terminal.h"

#include <inttypes.h>

#define URLS_VARIABLE "DEBUGINFOD_URLS"

enum {
    OPTION_CACHE_SIZE = 0x200,
    OPTION_DEBUGINFOD,
};

void print_message(FILE *out, const char *message) {
    g_autofree char *text = terminal_text(message);
    fprintf(out, "stackd: %s\n", text);
}

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_message(stderr, message);
}

int fail_with(const struct error *error) {
    print_message(stderr, error->message);
    return error->kind == ERROR_INVALID_PARAMS ? EXIT_USAGE : EXIT_FAILURE;
}

int64_t parse_number(const struct argp_state *state, const char *what, const char *text,
                     int64_t minimum, int64_t maximum) {
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    gint64 number = 0;
    if (!g_ascii_string_to_signed(trimmed, 10, minimum, maximum, &number, NULL)) {
        g_autofree char *shown = terminal_text(text);
        argp_error(state, "%s must be a number from %" PRId64 " to %" PRId64 ", not \"%s\"", what,
                   minimum, maximum, shown);
    }
    return number;
}

int64_t parse_duration(const struct argp_state *state, const char *what, const char *text) {
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"", 1}, {"s", 1}, {"ms", 0.001}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    char *end;
    double number = g_ascii_strtod(text, &end);
    g_autofree char *suffix = g_strstrip(g_strdup(end));
    for (size_t i = 0; end != text && number >= 0 && i < G_N_ELEMENTS(units); i++) {
        double length = number * units[i].seconds * G_USEC_PER_SEC;
        if (g_ascii_strcasecmp(suffix, units[i].suffix) == 0)
            return length >= (double)NEVER ? NEVER : MAX((int64_t)length, number > 0);
    }
    g_autofree char *shown = terminal_text(text);
    argp_error(state,
               "%s takes seconds, as in 90 or 0.5, or a number with ms, s, m, h or d; not \"%s\"",
               what, shown);
    return 0;
}

static error_t parse_service_option(int key, char *value, struct argp_state *state) {
    struct service_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options->cache_limit = MODULE_CACHE_DEFAULT_LIMIT;
        return 0;
    case OPTION_CACHE_SIZE:
        options->cache_limit = (size_t)parse_number(state, "--cache-size", value, 0, 1 << 20) << 20;
        return 0;
    case OPTION_DEBUGINFOD:
        g_setenv(URLS_VARIABLE, value, true);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp service_argp = {
    (const struct argp_option[]){
        {"cache-size", OPTION_CACHE_SIZE, "MB", 0, "Memory for cached modules (default 512)"},
        {"debuginfod", OPTION_DEBUGINFOD, "URLS", 0,
         "Download missing debug files from these servers (default $" URLS_VARIABLE ", or none)"},
        {0},
    },
    parse_service_option,
};

void service_init_from_options(struct service *service, const struct service_options *options) {
    static const char *const fetch_command[] = {"/proc/self/exe", "fetch", "--background", NULL};
    static struct debug_fetcher *fetcher;
    const char *urls = g_getenv(URLS_VARIABLE);
    if (!fetcher && urls && urls[strspn(urls, " ")])
        fetcher = debug_fetcher_create(fetch_command);
    service_init(service, options->cache_limit, fetcher);
}

int finish_output(int status) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("cannot write the output: %s", g_strerror(errno));
    return EXIT_FAILURE;
}
