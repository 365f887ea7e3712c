#include "server/methods.h"

#include "protocol/view.h"

enum {
    MAX_READ_LENGTH = 16 << 20,
    MAX_ADDRESSES = 500000,
};

#define ID .type = TYPE_INTEGER, .minimum = 1, .maximum = INT32_MAX
#define TABLE(...) ((const struct parameter[]){__VA_ARGS__, {0}})

static const struct parameter target[] = {{"target", ID, .is_required = true}, {0}};
static const struct parameter target_or_pid[] = {
    {"target", ID, .is_one_of = true}, {"pid", ID, .is_one_of = true, .may_join = "remote"}, {0}};
static const struct parameter target_or_path[] = {
    {"target", ID, .is_one_of = true}, {"path", TYPE_STRING, .is_one_of = true}, {0}};
static const struct parameter address[] = {{"address", TYPE_ADDRESS, .is_required = true}, {0}};

static const struct method methods[] = {
    {"hello", METHOD_STANDS_ALONE, run_hello, {TABLE({"token", TYPE_STRING})}},
    {"stats", METHOD_STANDS_ALONE, run_stats},
    {"attach",
     METHOD_OPENS_SUBJECT,
     run_attach,
     {TABLE({"pid", ID, .is_one_of = true, .may_join = "remote"}, {"catch", TYPE_BOOLEAN}),
      remote_parameters, core_parameter, search_parameters}},
    {"detach", METHOD_CLOSES_SUBJECT, run_detach, {target}},
    {"threads", METHOD_USES_SUBJECT, run_threads, {target_or_pid}},
    {"frames",
     METHOD_USES_SUBJECT,
     run_frames,
     {target_or_pid, TABLE({"tid", ID, .is_required = true}), view_parameters, symbols_parameter,
      search_parameters}},
    {"stacks",
     METHOD_USES_SUBJECT,
     run_stacks,
     {target_or_pid, remote_parameters, core_parameter,
      TABLE({"consistent", TYPE_BOOLEAN}, {"group", TYPE_BOOLEAN}), view_parameters,
      symbols_parameter, search_parameters}},
    {"modules", METHOD_USES_SUBJECT, run_modules, {target_or_pid, search_parameters}},
    {"pause", METHOD_USES_SUBJECT, run_pause, {target}},
    {"resume", METHOD_USES_SUBJECT, run_resume, {target}},
    {"wait",
     METHOD_WAITS,
     run_wait,
     {target, TABLE({"timeoutMs", TYPE_INTEGER, .maximum = INT32_MAX}, {"function", TYPE_STRING})}},
    {"readMemory",
     METHOD_USES_SUBJECT,
     run_read_memory,
     {target, address,
      TABLE({"length", TYPE_INTEGER, .is_required = true, .maximum = MAX_READ_LENGTH})}},
    {"symbolize",
     METHOD_USES_SUBJECT,
     run_symbolize,
     {target_or_path,
      TABLE({"addresses", TYPE_ADDRESS, .is_required = true, .max_items = MAX_ADDRESSES}),
      symbols_parameter, search_parameters}},
    {"explain", METHOD_USES_SUBJECT, run_explain, {target_or_path, address, search_parameters}},
};

const struct method *method_find(const char *name, struct error *error) {
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (g_ascii_strcasecmp(methods[i].name, name) == 0)
            return &methods[i];
    }
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", methods[i].name);
    error_format(error, ERROR_METHOD_NOT_FOUND, "there is no method \"%.80s\"; the methods are %s",
                 name, names->str);
    return NULL;
}
