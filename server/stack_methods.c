#include "protocol/stack_json.h"
#include "protocol/supply.h"
#include "protocol/wait_json.h"
#include "server/methods.h"

enum {
    TYPICAL_FRAME_SIZE = 256
};

void insert_warnings(const struct method_call *call, size_t position) {
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    if (call->target->operations->warn)
        call->target->operations->warn(call->target, warnings);
    address_map_warn(call->target->map, warnings);
    if (warnings->len == 0)
        return;
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < warnings->len; i++) {
        g_string_append(text, i ? "," : ",\"warnings\":[");
        json_append_string(text, warnings->pdata[i]);
    }
    g_string_insert(call->out, (gssize)position, g_string_append_c(text, ']')->str);
}

static void append_process(const struct method_call *call, const GArray *threads,
                           const struct view *view) {
    const struct target *target = call->target;
    GString *out = call->out;
    g_string_append_c(out, '{');
    json_member_number(out, "pid", target->pid);
    json_member_string(out, "name", target->name);
    json_member_string(out, "arch", target->arch->name);
    size_t warnings_position = out->len;
    json_member_deadlocks(out, threads);
    g_string_append(out, ",\"threads\":[");
    bool groups = cJSON_IsTrue(parameter_get(call->parameters, "group"));
    if (groups)
        json_append_groups(out, threads, target->arch, view, call->labels);
    for (size_t i = 0; i < threads->len && !groups; i++) {
        json_begin_item(out);
        json_append_thread(out, &g_array_index(threads, struct thread, i), target->arch, view,
                           call->labels);
    }
    g_string_append(out, "]}");
    insert_warnings(call, warnings_position);
}

bool run_threads(struct method_call *call, struct error *error) {
    g_autoptr(GArray) threads = thread_list_create();
    if (!call->target->operations->list_threads(call->target, threads, error))
        return false;
    append_process(call, threads, NULL);
    return true;
}

static void reserve_room(const struct method_call *call, const GArray *threads,
                         const struct view *view) {
    size_t frame_count = 0;
    for (size_t i = 0; i < threads->len; i++)
        frame_count += MIN(g_array_index(threads, struct thread, i).stack.count, view->count);
    spare_buffer_reserve(&call->service->spare, call->out, frame_count * TYPICAL_FRAME_SIZE);
}

/* Capture and walk, then name: the target is free again before any debug file is opened. */
static bool append_stacks(struct method_call *call, int tid, struct error *error) {
    struct view view;
    view_init(&view, call->parameters);
    struct capture_request request = {
        tid, cJSON_IsTrue(parameter_get(call->parameters, "consistent")), view.walk};
    g_autoptr(GArray) threads = thread_list_create();
    bool ok = call->target->operations->capture(call->target, &request, threads, error);
    if (ok) {
        labels_prepare(call->labels, view_name_level(&view));
        reserve_room(call, threads, &view);
        if (tid == 0) {
            append_process(call, threads, &view);
        } else {
            json_append_thread(call->out, &g_array_index(threads, struct thread, 0),
                               call->target->arch, &view, call->labels);
            insert_warnings(call, call->out->len - 1);
        }
    }
    view_deinit(&view);
    return ok;
}

bool run_frames(struct method_call *call, struct error *error) {
    return append_stacks(call, (int)json_integer(call->parameters, "tid"), error);
}

bool run_stacks(struct method_call *call, struct error *error) {
    return append_stacks(call, 0, error);
}

static void append_supplied_stack(struct method_call *call, const struct supply *supply) {
    struct view view;
    view_init(&view, call->parameters);
    view.walk.keeps_registers = cJSON_IsTrue(parameter_get(call->parameters, "frameRegisters"));
    struct stack stack = {0};
    uint64_t missing_size = supplied_target_walk(call->target, supply, &view.walk, &stack);
    labels_prepare(call->labels, view_name_level(&view));
    g_string_append_c(call->out, '{');
    json_members_of_walk(call->out, &stack, missing_size, call->target->arch, &view, call->labels);
    insert_warnings(call, call->out->len);
    g_string_append_c(call->out, '}');
    stack_deinit(&stack);
    view_deinit(&view);
}

bool run_unwind(struct method_call *call, struct error *error) {
    struct supply supply;
    bool ok = supply_init(&supply, call->target->arch, call->parameters, error);
    if (ok)
        append_supplied_stack(call, &supply);
    supply_deinit(&supply);
    return ok;
}
