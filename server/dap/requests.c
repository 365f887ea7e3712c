/* The table of DAP requests. Adding one takes a handler and a row. */
#include "server/dap/adapter.h"
#include "server/dap/dap.h"
#include "server/methods.h"

enum {
    MAX_TABLES = 5
};

#define COUNT .type = TYPE_INTEGER, .maximum = INT32_MAX

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order suits the table.
struct dap_request {
    const char *command;
    enum {
        NEEDS_NOTHING,
        NEEDS_NO_TARGET,
        NEEDS_TARGET,
        NEEDS_STOP,
    } need;
    dap_handler *handle;
    const struct parameter *arguments[MAX_TABLES + 1];
    bool is_loud; /* A user asked for it, and an editor might otherwise hide its failure. */
};

static const struct parameter catch[] = {{"catch", TYPE_BOOLEAN}, {0}};
static const struct parameter any_thread[] = {
    {"threadId", TYPE_INTEGER, .minimum = INT32_MIN, .maximum = INT32_MAX}, {0}};
static const struct parameter thread[] = {{"threadId", TYPE_INTEGER, ID_RANGE, .is_required = true},
                                          {0}};

static const struct dap_request requests[] = {
    {"initialize",
     NEEDS_NOTHING,
     dap_initialize,
     {PARAMETERS(
         {"linesStartAt1", TYPE_BOOLEAN}, {"columnsStartAt1", TYPE_BOOLEAN},
         {"pathFormat", TYPE_CHOICE, .choices = (const char *const[]){"path", "uri", NULL}})}},
    {"attach",
     NEEDS_NO_TARGET,
     dap_attach,
     {PARAMETERS({"pid", TYPE_INTEGER, ID_RANGE, .is_one_of = true, .may_join = "remote"},
                 {"stopOnEntry", TYPE_BOOLEAN}),
      remote_parameters, core_parameter, catch, search_parameters},
     true},
    {"launch",
     NEEDS_NO_TARGET,
     dap_launch,
     {program_parameters, PARAMETERS({"noDebug", TYPE_BOOLEAN}), catch, search_parameters},
     true},
    {"configurationDone", NEEDS_NOTHING, dap_configuration_done},
    {"disconnect",
     NEEDS_NOTHING,
     dap_disconnect,
     {PARAMETERS({"terminateDebuggee", TYPE_BOOLEAN})}},
    {"pause", NEEDS_TARGET, dap_pause, {any_thread}, true},
    {"continue", NEEDS_TARGET, dap_continue, .is_loud = true},
    {"exceptionInfo", NEEDS_STOP, dap_exception_info, {thread}},
    {"threads", NEEDS_NOTHING, dap_threads},
    {"stackTrace",
     NEEDS_STOP,
     dap_stack_trace,
     {thread, PARAMETERS({"startFrame", COUNT}, {"levels", COUNT})}},
    {"scopes", NEEDS_STOP, dap_scopes, {PARAMETERS({"frameId", COUNT, .is_required = true})}},
    {"variables",
     NEEDS_STOP,
     dap_variables,
     {PARAMETERS({"variablesReference", COUNT, .is_required = true}, {"filter", TYPE_STRING},
                 {"start", COUNT}, {"count", COUNT})}},
    {"modules",
     NEEDS_TARGET,
     dap_modules,
     {PARAMETERS({"startModule", COUNT}, {"moduleCount", COUNT})}},
    {"readMemory",
     NEEDS_TARGET,
     dap_read_memory,
     {PARAMETERS(
         {"memoryReference", TYPE_ADDRESS, .is_required = true},
         {"offset", TYPE_INTEGER, .minimum = -(INT64_C(1) << 53), .maximum = INT64_C(1) << 53},
         {"count", TYPE_INTEGER, .is_required = true, .maximum = MAX_READ_LENGTH})}},
    {"next", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"stepIn", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"stepOut", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"stepBack", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"reverseContinue", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"restartFrame", NEEDS_NOTHING, dap_step, .is_loud = true},
    {"goto", NEEDS_NOTHING, dap_step, {any_thread}, true},
    {"evaluate", NEEDS_NOTHING, dap_evaluate},
    {"source", NEEDS_NOTHING, dap_source},
    {"setBreakpoints", NEEDS_NOTHING, dap_set_breakpoints},
    {"setFunctionBreakpoints", NEEDS_NOTHING, dap_set_breakpoints},
    {"setInstructionBreakpoints", NEEDS_NOTHING, dap_set_breakpoints},
    {"setDataBreakpoints", NEEDS_NOTHING, dap_set_breakpoints},
    {"setExceptionBreakpoints", NEEDS_NOTHING, dap_set_exception_breakpoints},
};

static const struct dap_request *find_request(const char *command) {
    for (size_t i = 0; command && i < G_N_ELEMENTS(requests); i++) {
        if (g_ascii_strcasecmp(requests[i].command, command) == 0)
            return &requests[i];
    }
    return NULL;
}

char *dap_argument_names(const char *command) {
    GString *names = g_string_new(NULL);
    for (const struct parameter *const *table = find_request(command)->arguments; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", parameter->name);
    }
    return g_string_free(names, false);
}

/* What an editor prompts for, such as a pid, comes as a string. */
static cJSON *copy_argument(const struct parameter *parameter, const cJSON *value) {
    g_autofree char *text = g_strdup(cJSON_GetStringValue(value));
    gint64 number;
    if (text && parameter->type == TYPE_INTEGER &&
        g_ascii_string_to_signed(g_strstrip(text), 10, G_MININT64, G_MAXINT64, &number, NULL))
        return cJSON_CreateNumber((double)number);
    return cJSON_Duplicate(value, true);
}

/* Editors add arguments of their own, so an unknown one is no error. */
static cJSON *pick_arguments(const struct dap_request *row, const cJSON *given) {
    cJSON *picked = cJSON_CreateObject();
    for (const struct parameter *const *table = row->arguments; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++) {
            const cJSON *value = parameter_get(given, parameter->name);
            if (value)
                cJSON_AddItemToObject(picked, parameter->name, copy_argument(parameter, value));
        }
    }
    return picked;
}

static bool check_need(const struct adapter *adapter, const struct dap_request *row,
                       struct error *error) {
    if (row->need == NEEDS_NO_TARGET && adapter->backend)
        return FAIL(error, ERROR_INVALID_REQUEST, "this session has a target; start another one");
    if (row->need >= NEEDS_TARGET && !adapter->backend)
        return FAIL(error, ERROR_UNKNOWN_TARGET,
                    "there is no process: it has ended, or none was attached or launched");
    return row->need != NEEDS_STOP || adapter->stop ||
           FAIL(error, ERROR_INVALID_REQUEST, "the process is running; pause it first");
}

void dap_answer(struct adapter *adapter, const cJSON *request) {
    const char *command = json_string(request, "command");
    const struct dap_request *row = find_request(command);
    struct error error;
    if (!row) {
        error_format(&error, ERROR_METHOD_NOT_FOUND,
                     "stackd shows stacks, and does not support the request \"%.80s\"",
                     command ? command : "");
        wire_refuse(&adapter->wire, request, &error, false);
        return;
    }
    if (row->need == NEEDS_STOP && !adapter->is_configured) {
        adapter->is_configured = true; /* This client skips configurationDone. */
        dap_catch_up(adapter);
    }
    const cJSON *given = parameter_get(request, "arguments");
    g_autoptr(cJSON) arguments = pick_arguments(row, given);
    g_autoptr(GString) body = g_string_new(NULL);
    struct dap_call call = {adapter, row->arguments[0] ? arguments : given, body};
    if (check_need(adapter, row, &error) &&
        parameters_check(row->command, row->arguments, arguments, &error) &&
        row->handle(&call, &error))
        wire_respond(&adapter->wire, request, body->str);
    else
        wire_refuse(&adapter->wire, request, &error, row->is_loud);
    if (call.then)
        call.then(adapter);
}
