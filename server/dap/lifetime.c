/* The requests that begin and end a session. */
#include "server/dap/adapter.h"

static void send_initialized(struct adapter *adapter) {
    wire_event(&adapter->wire, "initialized", "");
}

bool dap_initialize(struct dap_call *call, struct error *error) {
    (void)error;
    const char *path_format = json_string(call->arguments, "pathFormat");
    call->adapter->dialect =
        (struct dialect){cJSON_IsFalse(parameter_get(call->arguments, "linesStartAt1")),
                         cJSON_IsFalse(parameter_get(call->arguments, "columnsStartAt1")),
                         path_format && g_ascii_strcasecmp(path_format, "uri") == 0};
    g_string_append(call->body, "\"supportsConfigurationDoneRequest\":true,"
                                "\"supportsDelayedStackTraceLoading\":true,"
                                "\"supportsExceptionInfoRequest\":true,"
                                "\"supportsModulesRequest\":true,"
                                "\"supportsReadMemoryRequest\":true,"
                                "\"supportTerminateDebuggee\":true");
    call->then = send_initialized;
    return true;
}

bool dap_configuration_done(struct dap_call *call, struct error *error) {
    (void)error;
    call->adapter->is_configured = true;
    call->then = dap_catch_up;
    return true;
}

/* `parameters` are those of the method `attach`, but that `catch` is the default. */
static bool open_target(struct adapter *adapter, cJSON *parameters, struct error *error) {
    adapter->is_core = parameter_get(parameters, "core");
    if (adapter->is_core)
        cJSON_DeleteItemFromObject(parameters, "catch");
    else if (!parameter_get(parameters, "catch"))
        cJSON_AddTrueToObject(parameters, "catch");
    g_autoptr(cJSON) result = NULL;
    adapter->backend = backend_attach(adapter->service, parameters, &result, error);
    if (cJSON_IsFalse(parameter_get(result, "catch")))
        wire_tell(&adapter->wire, "this program cannot run traced, so no crash will stop it");
    return adapter->backend;
}

static void describe_process(struct adapter *adapter, bool is_local) {
    struct error ignored;
    g_autoptr(cJSON) process =
        adapter->is_core ? backend_call(adapter->backend, "stacks", "\"count\":1", &ignored)
                         : backend_call(adapter->backend, "threads", "", &ignored);
    const cJSON *warnings = parameter_get(process, "warnings");
    const cJSON *warning;
    cJSON_ArrayForEach (warning, warnings)
        wire_tell(&adapter->wire, "%s", warning->valuestring);
    const struct child *child = adapter->child;
    const char *name = child ? child->program : json_string(process, "name");
    g_autoptr(GString) body = g_string_new(NULL);
    json_member_string(body, "name", name ? name : "");
    if (child || process)
        json_member_number(body, "systemProcessId",
                           child ? child->pid : json_integer(process, "pid"));
    json_member_string(body, "startMethod", child ? "launch" : "attach");
    json_member_boolean(body, "isLocalProcess", is_local);
    wire_event(&adapter->wire, "process", body->str);
}

/* Looks once, without a pause, so that the first pause need not wait for debug files to be read. */
static void warm_up(struct adapter *adapter) {
    struct error ignored;
    GString *stacks = backend_call_for_text(adapter->backend, "stacks", "\"count\":20", &ignored);
    if (stacks)
        g_string_free(stacks, true);
}

bool dap_attach(struct dap_call *call, struct error *error) {
    struct adapter *adapter = call->adapter;
    g_autoptr(cJSON) parameters = cJSON_Duplicate(call->arguments, true);
    g_autoptr(cJSON) stops = cJSON_DetachItemFromObject(parameters, "stopOnEntry");
    if (!open_target(adapter, parameters, error))
        return false;
    bool is_local = !adapter->is_core && !parameter_get(parameters, "remote");
    if (cJSON_IsTrue(stops)) {
        g_autoptr(cJSON) result = backend_call(adapter->backend, "pause", "", error);
        if (!result) {
            dap_release(adapter, false);
            return false;
        }
    } else if (is_local) {
        warm_up(adapter);
    }
    describe_process(adapter, is_local);
    /* stackd never ends a process that it did not start. */
    wire_event(&adapter->wire, "capabilities",
               "\"capabilities\":{\"supportTerminateDebuggee\":false}");
    call->then = dap_catch_up;
    return true;
}

bool dap_launch(struct dap_call *call, struct error *error) {
    struct adapter *adapter = call->adapter;
    adapter->child = child_create(call->arguments, &adapter->first_open_files, error);
    if (!adapter->child)
        return false;
    g_autoptr(cJSON) parameters = cJSON_Duplicate(call->arguments, true);
    for (const struct parameter *parameter = program_parameters; parameter->name; parameter++)
        cJSON_DeleteItemFromObject(parameters, parameter->name);
    g_autoptr(cJSON) only_runs = cJSON_DetachItemFromObject(parameters, "noDebug");
    if (cJSON_IsTrue(only_runs)) {
        cJSON_DeleteItemFromObject(parameters, "catch");
        cJSON_AddFalseToObject(parameters, "catch");
    }
    cJSON_AddNumberToObject(parameters, "pid", adapter->child->pid);
    if (!open_target(adapter, parameters, error) || !child_start(adapter->child, error)) {
        dap_release(adapter, true);
        return false;
    }
    describe_process(adapter, true);
    call->then = dap_catch_up;
    return true;
}

void dap_release(struct adapter *adapter, bool kills) {
    /* First, so that a paused program does not run again. */
    if (adapter->child && kills)
        child_kill(adapter->child);
    g_clear_pointer(&adapter->stop, stop_destroy);
    g_clear_pointer(&adapter->backend, backend_destroy);
    g_clear_pointer(&adapter->child, child_destroy);
}

bool dap_disconnect(struct dap_call *call, struct error *error) {
    (void)error;
    struct adapter *adapter = call->adapter;
    const cJSON *terminates = parameter_get(call->arguments, "terminateDebuggee");
    bool has_target = adapter->backend;
    if (has_target && !adapter->child && !adapter->is_core && cJSON_IsTrue(terminates))
        wire_tell(&adapter->wire, "the process is left running, since stackd did not start it");
    dap_release(adapter, !cJSON_IsFalse(terminates));
    if (has_target)
        wire_event(&adapter->wire, "terminated", "");
    adapter->is_done = true;
    return true;
}
