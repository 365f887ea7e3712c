#include "protocol/stack_json.h"
#include "server/methods.h"
#include "targets/process/process.h"

#include <inttypes.h>

bool run_attach(struct method_call *call, struct error *error) {
    bool catches = cJSON_IsTrue(parameter_get(call->parameters, "catch"));
    bool is_remote = parameter_get(call->parameters, "remote");
    bool is_local = !is_remote && parameter_get(call->parameters, "pid");
    if (catches && !is_remote && !is_local)
        return FAIL(error, ERROR_INVALID_PARAMS, "\"catch\" is for a live process");
    if (is_local && !process_target_watch(call->target, catches, error))
        return false;
    g_string_append_c(call->out, '{');
    json_member_number(call->out, "target", call->handle);
    json_member_number(call->out, "pid", call->target->pid);
    json_member_string(call->out, "arch", call->target->arch->name);
    if (catches)
        json_member_boolean(call->out, "catch",
                            is_remote || process_target_is_caught(call->target));
    json_member_string(call->out, "state", thread_state_name(call->state));
    g_string_append_c(call->out, '}');
    return true;
}

bool run_detach(struct method_call *call, struct error *error) {
    (void)error;
    g_string_append(call->out, "{}");
    return true;
}

static bool append_state(struct method_call *call, struct error *error) {
    if (!call->target->operations->check(call->target, &call->state, error)) {
        if (error->kind != ERROR_NO_SUCH_PROCESS)
            return false;
        call->state = THREAD_EXITED; /* As it may at once, when a resume delivers a signal. */
    }
    g_string_append_c(call->out, '{');
    json_member_string(call->out, "state", thread_state_name(call->state));
    g_string_append_c(call->out, '}');
    return true;
}

bool run_pause(struct method_call *call, struct error *error) {
    return call->target->operations->pause(call->target, error) && append_state(call, error);
}

bool run_resume(struct method_call *call, struct error *error) {
    if (!call->target->operations->resume)
        return FAIL(error, ERROR_UNSUPPORTED, "a core file cannot be resumed");
    call->target->operations->resume(call->target);
    return append_state(call, error);
}

bool run_read_memory(struct method_call *call, struct error *error) {
    uint64_t address = address_value(parameter_get(call->parameters, "address"));
    size_t length = json_integer(call->parameters, "length");
    g_autofree uint8_t *data = g_malloc(length);
    size_t count = call->target->operations->read(call->target, address, data, length);
    if (count == 0 && length > 0)
        return FAIL(error, ERROR_UNREADABLE, "the target has no readable memory at 0x%" PRIx64,
                    address);
    g_autofree char *text = g_base64_encode(data, count);
    g_string_append(g_string_append(g_string_append(call->out, "{\"data\":\""), text), "\"");
    if (count < length)
        json_member_address(call->out, "unreadable", address + count);
    g_string_append_c(call->out, '}');
    return true;
}
