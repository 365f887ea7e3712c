#include "cli/commands.h"
#include "cli/flame_graph.h"
#include "cli/sampling.h"
#include "cli/search_options.h"
#include "protocol/view.h"
#include "targets/process/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    OPTION_RATE = 0x100,
    OPTION_DURATION,
    OPTION_RUNNING,
    OPTION_FORMAT,
    OPTION_STOP,
    OPTION_OUTPUT = 'o',

    DEFAULT_RATE = 100,
    MAX_RATE = 1000,
    DEFAULT_SECONDS = 10,
};

struct sample_options {
    struct service_options service;
    struct sampling sampling;
    cJSON *parameters; /* Those that open the subject, and `symbols`. */
    const char *output;
    const char *format;
    bool is_html;
};

static void choose_format(struct argp_state *state, struct sample_options *options) {
    g_autofree char *path = g_ascii_strdown(options->output ? options->output : "", -1);
    const char *format = options->format;
    if (format && g_ascii_strcasecmp(format, "html") != 0 &&
        g_ascii_strcasecmp(format, "folded") != 0)
        argp_error(state, "--format takes folded or html");
    if (!format && g_str_has_suffix(path, ".svg"))
        argp_error(state, "the flame graph is a web page, so give a name that ends in .html");
    options->is_html = format ? g_ascii_strcasecmp(format, "html") == 0
                              : g_str_has_suffix(path, ".html") || g_str_has_suffix(path, ".htm");
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    struct sample_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options->parameters;
        state->child_inputs[1] = &options->service;
        break;
    case ARGP_KEY_ARG:
        if (state->arg_num > 0)
            argp_error(state, "give one pid");
        cJSON_AddNumberToObject(options->parameters, "pid",
                                (double)parse_number(state, "a pid", value, 1, INT32_MAX));
        break;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "give the pid of a process");
        break;
    case ARGP_KEY_END:
        choose_format(state, options);
        options->sampling.symbols = symbol_level_of(options->parameters);
        if (options->sampling.symbols == SYMBOLS_NONE)
            argp_error(state, "a profile needs names, so --symbols takes names or full");
        break;
    case OPTION_RATE:
        options->sampling.rate = (int)parse_number(state, "--rate", value, 1, MAX_RATE);
        break;
    case OPTION_DURATION:
        options->sampling.duration_us = parse_duration(state, "--duration", value);
        break;
    case OPTION_RUNNING:
        options->sampling.is_running_only = true;
        break;
    case OPTION_FORMAT:
        options->format = value;
        break;
    case OPTION_OUTPUT:
        options->output = strcmp(value, "-") == 0 ? NULL : value;
        break;
    case OPTION_STOP:
        options->sampling.stops = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    (const struct argp_option[]){
        {"rate", OPTION_RATE, "HZ", 0, "Samples of each thread in a second (default 100)"},
        {"duration", OPTION_DURATION, "SECONDS", 0,
         "How long to go on (default 10); 0 is until Ctrl-C or the process exits"},
        {"running", OPTION_RUNNING, NULL, 0, "Leave out threads while they are blocked"},
        {"output", OPTION_OUTPUT, "FILE", 0, "Write here, and not to stdout"},
        {"format", OPTION_FORMAT, "FORMAT", 0,
         "folded, or html for a flame graph (the default if FILE ends in .html)"},
        {"stop", OPTION_STOP, NULL, 0,
         "Stop running threads for each sample, where perf events are not allowed. That can cut "
         "short a large write"},
        {0},
    },
    parse_option,
    "PID",
    "Sample the stacks of a process without stopping it, to show where its time goes.\v"
    "Examples:\n"
    "  stackd sample 1234 -o profile.html\n"
    "  stackd sample --running --duration 30 1234 > profile.folded",
    .children = (const struct argp_child[]){{&search_argp}, {&service_argp}, {0}},
};

static void print_profile(const struct sample_options *options, FILE *out) {
    const struct sampling *sampling = &options->sampling;
    if (!options->is_html) {
        profile_print_folded(&sampling->profile, out);
        return;
    }
    const struct target *target = sampling->subject.target;
    g_autofree char *title = g_strdup_printf("%s (process %d)", target->name, target->pid);
    g_autofree char *subtitle =
        g_strdup_printf("%" PRIu64 " samples of %s threads, at %d Hz for %.1f s",
                        sampling->profile.total, sampling->is_running_only ? "running" : "all",
                        sampling->rate, (double)sampling->elapsed_us / 1e6);
    flame_graph_print(&sampling->profile, title, subtitle, out);
}

/* An earlier profile stays in the file until there is a new one. */
static bool save_profile(const struct sample_options *options, FILE *file) {
    bool ok = ftruncate(fileno(file), 0) == 0 || errno == EINVAL; /* It may be a pipe. */
    print_profile(options, file);
    ok = ok && !ferror(file);
    if (fclose(file) != 0 || !ok) {
        complain("cannot write %s: %s", options->output, g_strerror(errno));
        return false;
    }
    complain("wrote %" PRIu64 " samples to %s", options->sampling.profile.total, options->output);
    return true;
}

static void account_for_the_rest(struct sampling *sampling) {
    struct sampler_totals totals = sampler_totals(sampling->sampler);
    const char *name = sampling->subject.target->name;
    profile_add_note(&sampling->profile, name, "[kernel]", totals.kernel_count);
    profile_add_note(&sampling->profile, name, "[lost]", totals.lost_count);
    profile_add_note(&sampling->profile, name, "[not sampled]", totals.missed_count);
    if (totals.missed_count > 0)
        complain("some threads ran too briefly to be sampled; try a higher --rate");
    if (totals.lost_count > 0)
        complain("%" PRIu64 " samples were lost; try a lower --rate", totals.lost_count);
}

static int sample(struct sample_options *options) {
    struct sampling *sampling = &options->sampling;
    struct target *target = sampling->subject.target;
    struct error error;
    if (!sampling->stops && !(sampling->sampler = sampler_create(target, sampling->rate, &error))) {
        complain("running threads cannot be sampled: %s. Or use --stop, which can cut short a "
                 "large write in the process",
                 error.message);
        if (sampling->is_running_only)
            return EXIT_FAILURE;
        complain("going on with blocked threads; time on a processor will show as [no stack]");
    }
    FILE *file = NULL;
    if (options->output) {
        int descriptor = open(options->output, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
        if (descriptor < 0 || !(file = fdopen(descriptor, "w"))) {
            complain("cannot write %s: %s", options->output, g_strerror(errno));
            return EXIT_FAILURE;
        }
    }
    bool ok = sampling_run(sampling, &error);
    if (!ok)
        complain("%s, after %.1f s", error.message, (double)sampling->elapsed_us / 1e6);
    ok = ok || error.kind == ERROR_NO_SUCH_PROCESS;
    if (sampling->sampler)
        account_for_the_rest(sampling);
    if (file)
        ok &= save_profile(options, file);
    else
        print_profile(options, stdout);
    if (sampling->profile.total == 0 && sampling->is_running_only)
        complain("no thread ran; without --running, the profile shows where they wait");
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_sample(int argument_count, char **arguments) {
    g_autoptr(cJSON) parameters = cJSON_CreateObject();
    struct sample_options options = {
        .sampling = {.rate = DEFAULT_RATE, .duration_us = DEFAULT_SECONDS * G_USEC_PER_SEC},
        .parameters = parameters};
    argp_parse(&parser, argument_count, arguments, 0, NULL, &options);
    process_targets_keep_files_open();
    struct service service;
    service_init_from_options(&service, &options.service);
    struct sampling *sampling = &options.sampling;
    profile_init(&sampling->profile);
    static const atomic_bool is_unwanted;
    struct error error;
    int status = EXIT_FAILURE;
    if (subject_open(&sampling->subject, &service, parameters, true, &is_unwanted, &error))
        status = sample(&options);
    else
        complain("%s", error.message);
    sampler_destroy(sampling->sampler);
    profile_deinit(&sampling->profile);
    subject_close(&sampling->subject);
    service_deinit(&service);
    return status;
}
