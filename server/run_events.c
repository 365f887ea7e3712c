#include "server/run_events.h"

#include "protocol/envelope.h"
#include "protocol/stack_json.h"
#include "server/methods.h"

static void append_status(GString *out, const struct run_status *status) {
    json_member_string(out, "state", thread_state_name(status->state));
    if (status->tid)
        json_member_number(out, "tid", status->tid);
    if (status->signal[0])
        json_member_string(out, "signal", status->signal);
    else if (status->state == THREAD_EXITED && status->exit_code >= 0)
        json_member_number(out, "exitCode", status->exit_code);
}

int64_t wait_deadline(const cJSON *parameters) {
    return parameter_get(parameters, "timeoutMs")
               ? g_get_monotonic_time() + json_integer(parameters, "timeoutMs") * 1000
               : G_MAXINT64;
}

bool run_wait(struct method_call *call, struct error *error) {
    if (!call->monitor)
        return FAIL(error, ERROR_UNSUPPORTED, "wait is for live processes");
    size_t start = call->out->len;
    if (call->search && !function_search_report(call->search, call->out, error))
        return false;
    if (call->out->len > start)
        return true;
    int64_t deadline = call->search ? 0 : call->deadline;
    struct run_status status;
    if (!run_monitor_wait(call->monitor, call->mark, deadline, &status, error))
        return false;
    g_string_append_c(call->out, '{');
    append_status(call->out, &status);
    g_string_append_c(call->out, '}');
    return true;
}

void append_next_event(GString *out, struct run_monitor *monitor, int handle) {
    struct run_status status;
    if (!run_monitor_next_event(monitor, &status))
        return;
    envelope_begin_notification(out, status.is_lost ? "lost" : thread_state_name(status.state));
    g_string_append_c(out, '{');
    json_member_number(out, "target", handle);
    if (status.is_lost)
        json_member_string(out, "message", status.error.message);
    else
        append_status(out, &status);
    g_string_append(out, "}}");
}
