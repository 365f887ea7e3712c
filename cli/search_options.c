#include "cli/search_options.h"

#include "protocol/view.h"

enum {
    OPTION_SYMBOLS = 0x400,
    OPTION_EXECUTABLE,
    OPTION_SYSROOT,
    OPTION_DEBUG_DIRECTORY,
    OPTION_SOURCE_MAP,
};

void parameter_set(cJSON *object, const char *key, cJSON *value) {
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    cJSON_AddItemToObject(object, key, value);
}

static cJSON *container(cJSON *object, const char *key, cJSON *(*add)(cJSON *, const char *)) {
    cJSON *existing = cJSON_GetObjectItem(object, key);
    return existing ? existing : add(object, key);
}

cJSON *absolute_path(const char *path) {
    g_autofree char *directory = g_get_current_dir();
    g_autofree char *absolute = g_build_filename(path[0] == '/' ? "" : directory, path, NULL);
    return cJSON_CreateString(absolute);
}

static void add_source_rule(struct argp_state *state, cJSON *parameters, char *rule) {
    char *from = strsep(&rule, "=");
    if (!rule)
        argp_error(state, "--source-map takes FROM=TO");
    parameter_set(container(parameters, "sourceMap", cJSON_AddObjectToObject), from,
                  cJSON_CreateString(rule));
}

static error_t parse_option(int key, char *value, struct argp_state *state) {
    cJSON *parameters = state->input;
    switch (key) {
    case OPTION_SYMBOLS:
        parameter_set(parameters, "symbols", cJSON_CreateString(value));
        if (!symbol_level_names[symbol_level_of(parameters)])
            argp_error(state, "--symbols takes none, names or full");
        break;
    case OPTION_EXECUTABLE:
    case OPTION_SYSROOT:
        parameter_set(parameters, key == OPTION_SYSROOT ? "sysroot" : "executable",
                      absolute_path(value));
        break;
    case OPTION_DEBUG_DIRECTORY:
        cJSON_AddItemToArray(container(parameters, "debugDirs", cJSON_AddArrayToObject),
                             absolute_path(value));
        break;
    case OPTION_SOURCE_MAP:
        add_source_rule(state, parameters, value);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp search_argp = {
    (const struct argp_option[]){
        {"symbols", OPTION_SYMBOLS, "LEVEL", 0,
         "none, names, or full (the default): with lines and inlined calls"},
        {"executable", OPTION_EXECUTABLE, "FILE", 0, "An unstripped copy of the program"},
        {"sysroot", OPTION_SYSROOT, "DIR", 0, "Also look for the target's files under DIR"},
        {"debug-dir", OPTION_DEBUG_DIRECTORY, "DIR", 0,
         "Also look for debug files in DIR; may be repeated"},
        {"source-map", OPTION_SOURCE_MAP, "FROM=TO", 0,
         "Show source paths under FROM as under TO; may be repeated"},
        {0},
    },
    parse_option,
};
