#include "protocol/view.h"

const char *const frame_method_names[] = {"context",  "signal",     "cfi",  "ehabi",
                                          "analysis", "frameChain", "scan", NULL};
const char *const symbol_level_names[] = {"none", "names", "full", NULL};

const struct parameter view_parameters[] = {
    {"start", TYPE_INTEGER, "Frames to skip. Inlined calls count", .maximum = INT32_MAX},
    {"count", TYPE_INTEGER, "Frames to give; all by default", .maximum = INT32_MAX},
    {"exclude", TYPE_MODULE_OR_RANGE,
     "Frames to leave out: module names, module paths or address ranges", .max_items = 1000},
    {"stopAt", TYPE_STRING, "A function whose frame is the last"},
    {"methods", TYPE_CHOICE, "The ways to find a caller that are allowed; all by default",
     .max_items = 100, .choices = frame_method_names},
    {0},
};

const struct parameter registers_parameter[] = {
    {"registers", TYPE_BOOLEAN, "Give each frame's known registers. This stops threads briefly"},
    {0},
};

const struct parameter symbols_parameter[] = {
    {"symbols", TYPE_CHOICE, "How much to name. The default, full, has lines and inlined calls",
     .choices = symbol_level_names},
    {0},
};

enum symbol_level symbol_level_of(const cJSON *parameters) {
    const cJSON *level = parameter_get(parameters, "symbols");
    return level ? choice_value(level, symbol_level_names) : SYMBOLS_FULL;
}

bool function_has_name(const char *function, const char *name) {
    return function && g_str_has_prefix(function, name) && strchr("(", function[strlen(name)]);
}

static void read_exclusions(struct walk_options *walk, const cJSON *list) {
    struct exclusion *exclusions = g_new(struct exclusion, cJSON_GetArraySize(list));
    const cJSON *item;
    cJSON_ArrayForEach (item, list) {
        exclusions[walk->exclusion_count++] = (struct exclusion){
            cJSON_GetStringValue(item), address_value(parameter_get(item, "from")),
            address_value(parameter_get(item, "to"))};
    }
    walk->exclusions = exclusions;
}

void view_init(struct view *view, const cJSON *parameters) {
    *view = (struct view){
        .walk.keeps_registers = cJSON_IsTrue(parameter_get(parameters, "registers")),
        .start = json_integer(parameters, "start"),
        .count = parameter_get(parameters, "count") ? json_integer(parameters, "count") : INT32_MAX,
        .symbols = symbol_level_of(parameters),
        .stop_at = json_string(parameters, "stopAt"),
    };
    /* Each real frame is shown as at least one, so this many are enough. */
    view->walk.max_frames = view->start + view->count;
    const cJSON *methods = parameter_get(parameters, "methods");
    view->walk.methods = methods ? 0 : ALL_METHODS;
    const cJSON *method;
    cJSON_ArrayForEach (method, methods)
        view->walk.methods |= METHOD_BIT(choice_value(method, frame_method_names));
    read_exclusions(&view->walk, parameter_get(parameters, "exclude"));
}

void view_deinit(struct view *view) {
    g_free((void *)view->walk.exclusions);
}
