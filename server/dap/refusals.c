/* What a debugger does and stackd does not, answered so that an editor says so and carries on. */
#include "server/dap/adapter.h"

#define NO_BREAKPOINTS "stackd shows stacks; it does not set breakpoints"

/* Some editors take the process to be running as soon as they have asked, so they are told again
 * that it is stopped. That goes first: Emacs drops whatever it read along with a failure. */
bool dap_step(struct dap_call *call, struct error *error) {
    if (parameter_get(call->arguments, "threadId"))
        call->adapter->focus_tid = (int)json_integer(call->arguments, "threadId");
    wire_tell(&call->adapter->wire, "there is no stepping; continue, and pause again");
    dap_repeat_stop(call->adapter);
    return FAIL(error, ERROR_UNSUPPORTED,
                "stackd shows stacks; it does not step. Continue, and pause again");
}

bool dap_evaluate(struct dap_call *call, struct error *error) {
    (void)call;
    return FAIL(error, ERROR_UNSUPPORTED,
                "stackd shows stacks and registers; it does not evaluate expressions");
}

bool dap_source(struct dap_call *call, struct error *error) {
    (void)call;
    return FAIL(error, ERROR_UNSUPPORTED,
                "this frame has no source here; if its name shows a path, use \"sourceMap\"");
}

/* A failure would keep an editor from finishing its configuration. */
bool dap_set_breakpoints(struct dap_call *call, struct error *error) {
    (void)error;
    struct adapter *adapter = call->adapter;
    const cJSON *wanted = parameter_get(call->arguments, "breakpoints");
    GString *out = g_string_append(call->body, "\"breakpoints\":[");
    const cJSON *breakpoint;
    cJSON_ArrayForEach (breakpoint, wanted) {
        json_begin_item(out);
        g_string_append(out, "{\"verified\":false,\"reason\":\"failed\"");
        json_member_string(out, "message", NO_BREAKPOINTS);
        if (parameter_get(breakpoint, "line"))
            json_member_number(out, "line", json_integer(breakpoint, "line"));
        g_string_append_c(out, '}');
        if (!adapter->has_refused_breakpoints)
            wire_tell(&adapter->wire, "breakpoints have no effect; pause the process instead");
        adapter->has_refused_breakpoints = true;
    }
    g_string_append_c(out, ']');
    return true;
}

/* There are no filters to set, but editors send this all the same. */
bool dap_set_exception_breakpoints(struct dap_call *call, struct error *error) {
    (void)call;
    (void)error;
    return true;
}
