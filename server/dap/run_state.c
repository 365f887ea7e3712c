/* Keeps the editor's idea of whether the target runs in step with the target. Notifications can be
 * stale by the time that they are read, so they only prompt a fresh look. */
#include "server/dap/adapter.h"

#include <signal.h>

static void drain_output(struct adapter *adapter) {
    for (size_t i = 0; adapter->child && i < G_N_ELEMENTS(adapter->child->outlets); i++)
        outlet_drain(&adapter->child->outlets[i], &adapter->wire);
}

/* 0 if this machine has no signal of that name. */
static int signal_number(const char *name) {
    for (int number = 1; number < NSIG; number++) {
        g_autofree char *known = sigabbrev_np(number)
                                     ? g_strconcat("SIG", sigabbrev_np(number), NULL)
                                     : g_strdup_printf("signal %d", number);
        if (strcmp(name, known) == 0)
            return number;
    }
    return 0;
}

static void announce_exit(struct adapter *adapter, const cJSON *status) {
    const char *signal = json_string(status, "signal");
    if (signal)
        wire_tell(&adapter->wire, "the process was ended by %s", signal);
    if (signal || parameter_get(status, "exitCode"))
        wire_event_printf(&adapter->wire, "exited", "\"exitCode\":%d",
                          signal ? 128 + signal_number(signal)
                                 : (int)json_integer(status, "exitCode"));
}

static cJSON *look_at_thread(struct adapter *adapter, int tid, struct error *error) {
    g_autofree char *members = g_strdup_printf("\"tid\":%d,\"count\":1,\"symbols\":\"none\"", tid);
    return backend_call(adapter->backend, "frames", members, error);
}

static char *describe_signal(const cJSON *thread) {
    const char *address = json_string(thread, "faultAddress");
    return g_strconcat(json_string(thread, "signal"), address ? " at address " : NULL, address,
                       NULL);
}

/* The thread that crashed, else the one that the editor named if that is there, else the first. */
static cJSON *choose_thread(struct adapter *adapter) {
    struct error ignored;
    int tid = adapter->crashed_tid ? adapter->crashed_tid : adapter->focus_tid;
    cJSON *thread = tid > 0 ? look_at_thread(adapter, tid, &ignored) : NULL;
    if (thread)
        return thread;
    g_autoptr(cJSON) process = backend_call(adapter->backend, "threads", "", &ignored);
    cJSON *threads = cJSON_GetObjectItem(process, "threads");
    cJSON_ArrayForEach (thread, threads) {
        if (g_strcmp0(json_string(thread, "state"), "exited") != 0)
            return cJSON_DetachItemViaPointer(threads, thread);
    }
    return NULL;
}

void dap_repeat_stop(struct adapter *adapter) {
    if (!adapter->stop)
        return;
    g_autoptr(cJSON) thread = choose_thread(adapter);
    const char *signal = json_string(thread, "signal");
    g_autoptr(GString) body = g_string_new("\"allThreadsStopped\":true");
    json_member_string(body, "reason", signal ? "exception" : "pause");
    if (thread)
        json_member_number(body, "threadId", json_integer(thread, "tid"));
    if (signal) {
        g_autofree char *description = describe_signal(thread);
        json_member_string(body, "description", description);
        json_member_string(body, "text", signal);
    }
    wire_event(&adapter->wire, "stopped", body->str);
}

static void note_stop(struct adapter *adapter, int crashed_tid) {
    if (adapter->stop && adapter->crashed_tid == crashed_tid)
        return;
    if (!adapter->stop)
        adapter->stop = stop_create(adapter->backend, adapter->dialect, &adapter->last_frame_id);
    adapter->crashed_tid = crashed_tid;
    drain_output(adapter);
    dap_repeat_stop(adapter);
}

void dap_catch_up(struct adapter *adapter) {
    if (!adapter->backend || !adapter->is_configured)
        return;
    if (adapter->is_core) {
        note_stop(adapter, 0); /* The thread that crashed is listed first. */
        return;
    }
    struct error error;
    g_autoptr(cJSON) status = backend_call(adapter->backend, "wait", "\"timeoutMs\":0", &error);
    const char *state = json_string(status, "state");
    if (status && strcmp(state, "exited") != 0) {
        if (strcmp(state, "running") != 0)
            note_stop(adapter, (int)json_integer(status, "tid"));
        return;
    }
    drain_output(adapter);
    if (status)
        announce_exit(adapter, status);
    else
        wire_tell(&adapter->wire, "%s", error.message);
    dap_release(adapter, false);
    wire_event(&adapter->wire, "terminated", "");
}

bool dap_pause(struct dap_call *call, struct error *error) {
    struct adapter *adapter = call->adapter;
    adapter->is_configured = true;
    adapter->focus_tid = (int)json_integer(call->arguments, "threadId");
    call->then = adapter->stop ? dap_repeat_stop : dap_catch_up;
    g_autoptr(cJSON) result = backend_call(adapter->backend, "pause", "", error);
    return result;
}

bool dap_continue(struct dap_call *call, struct error *error) {
    struct adapter *adapter = call->adapter;
    bool was_configured = adapter->is_configured;
    adapter->is_configured = true;
    call->then = dap_catch_up;
    g_string_append(call->body, "\"allThreadsContinued\":true");
    /* A resume now could deliver a crash that the editor has yet to hear of. */
    if (!adapter->stop && was_configured)
        return true;
    g_autoptr(cJSON) result = backend_call(adapter->backend, "resume", "", error);
    if (result)
        g_clear_pointer(&adapter->stop, stop_destroy);
    else
        dap_repeat_stop(adapter); /* As for a step. */
    return result;
}

bool dap_exception_info(struct dap_call *call, struct error *error) {
    int tid = (int)json_integer(call->arguments, "threadId");
    g_autoptr(cJSON) thread = look_at_thread(call->adapter, tid, error);
    if (!thread)
        return false;
    if (!json_string(thread, "signal"))
        return FAIL(error, ERROR_INVALID_PARAMS, "thread %d has not crashed", tid);
    g_autofree char *description = describe_signal(thread);
    json_member_string(call->body, "exceptionId", json_string(thread, "signal"));
    json_member_string(call->body, "description", description);
    json_member_string(call->body, "breakMode", "unhandled");
    return true;
}
