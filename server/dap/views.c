/* The requests that fill an editor's panes. */
#include "server/dap/adapter.h"

#include <inttypes.h>

enum {
    SMALLEST_PAGE = 4096
};

static void begin_object(GString *out) {
    json_begin_item(out);
    g_string_append_c(out, '{');
}

/* Whether an item is in the range that two arguments give. A count of 0 has no end. */
static bool is_in_range(const struct dap_call *call, const char *start_key, const char *count_key,
                        int64_t index) {
    int64_t start = json_integer(call->arguments, start_key);
    int64_t count = json_integer(call->arguments, count_key);
    return index >= start && (count == 0 || index < start + count);
}

bool dap_threads(struct dap_call *call, struct error *error) {
    struct backend *backend = call->adapter->backend;
    g_autoptr(cJSON) process = backend ? backend_call(backend, "threads", "", error) : NULL;
    if (backend && !process && error->kind != ERROR_NO_SUCH_PROCESS)
        return false;
    GString *out = g_string_append(call->body, "\"threads\":[");
    const cJSON *threads = parameter_get(process, "threads");
    const cJSON *thread;
    cJSON_ArrayForEach (thread, threads) {
        /* Many threads have one name, and some editors pick a thread by its name alone. */
        const char *name = json_string(thread, "name");
        int64_t tid = json_integer(thread, "tid");
        g_autofree char *shown =
            g_strdup_printf("%s (%" PRId64 ")", name && *name ? name : "thread", tid);
        begin_object(out);
        json_member_number(out, "id", tid);
        json_member_string(out, "name", shown);
        g_string_append_c(out, '}');
    }
    g_string_append_c(out, ']');
    return true;
}

bool dap_stack_trace(struct dap_call *call, struct error *error) {
    return stop_append_page(call->adapter->stop, (int)json_integer(call->arguments, "threadId"),
                            json_integer(call->arguments, "startFrame"),
                            json_integer(call->arguments, "levels"), call->body, error);
}

/* A frame has one scope, so its id serves as the scope's reference too. */
bool dap_scopes(struct dap_call *call, struct error *error) {
    int id = (int)json_integer(call->arguments, "frameId");
    bool has_registers;
    if (!stop_check_frame(call->adapter->stop, id, &has_registers, error))
        return false;
    g_string_append(call->body, "\"scopes\":[");
    if (has_registers)
        g_string_append_printf(call->body,
                               "{\"name\":\"Registers\",\"presentationHint\":\"registers\","
                               "\"variablesReference\":%d,\"expensive\":false}",
                               id);
    g_string_append_c(call->body, ']');
    return true;
}

bool dap_variables(struct dap_call *call, struct error *error) {
    g_autoptr(cJSON) registers = stop_registers(
        call->adapter->stop, (int)json_integer(call->arguments, "variablesReference"), error);
    if (!registers)
        return false;
    bool wants_names = g_strcmp0(json_string(call->arguments, "filter"), "indexed") != 0;
    GString *out = g_string_append(call->body, "\"variables\":[");
    int64_t index = 0;
    const cJSON *value;
    cJSON_ArrayForEach (value, registers) {
        if (!wants_names || !is_in_range(call, "start", "count", index++))
            continue;
        begin_object(out);
        json_member_string(out, "name", value->string);
        json_member_string(out, "value", value->valuestring);
        json_member_string(out, "memoryReference", value->valuestring);
        g_string_append(out, ",\"variablesReference\":0}");
    }
    g_string_append_c(out, ']');
    return true;
}

static const char *symbol_status(const cJSON *module) {
    const char *status = "No symbols";
    const cJSON *kinds = parameter_get(module, "symbols");
    const cJSON *kind;
    cJSON_ArrayForEach (kind, kinds) {
        if (g_strv_contains((const char *[]){"dwarf", "goTable", NULL}, kind->valuestring))
            return "Names and lines";
        status = strcmp(kind->valuestring, "dynsym") == 0 ? "Exported names only" : "Names only";
    }
    return status;
}

static void append_module(GString *out, const cJSON *module) {
    const char *name = json_string(module, "name");
    g_autofree char *range =
        g_strconcat(json_string(module, "start"), "-", json_string(module, "end"), NULL);
    begin_object(out);
    json_member_module_id(out, "id", name, address_value(parameter_get(module, "bias")));
    json_member_string(out, "name", name);
    json_member_string(out, "path", json_string(module, "path"));
    json_member_string(out, "addressRange", range);
    json_member_string(out, "symbolStatus", symbol_status(module));
    json_member_string(out, "symbolFilePath", json_string(module, "debugFile"));
    g_string_append_c(out, '}');
}

bool dap_modules(struct dap_call *call, struct error *error) {
    g_autoptr(cJSON) result = backend_call(call->adapter->backend, "modules", "", error);
    if (!result)
        return false;
    g_string_append(call->body, "\"modules\":[");
    int64_t count = 0;
    const cJSON *modules = parameter_get(result, "modules");
    const cJSON *module;
    cJSON_ArrayForEach (module, modules) {
        if (is_in_range(call, "startModule", "moduleCount", count++))
            append_module(call->body, module);
    }
    json_member_number(g_string_append_c(call->body, ']'), "totalModules", count);
    return true;
}

bool dap_read_memory(struct dap_call *call, struct error *error) {
    uint64_t address = address_value(parameter_get(call->arguments, "memoryReference")) +
                       (uint64_t)json_integer(call->arguments, "offset");
    uint64_t count = json_integer(call->arguments, "count");
    g_autofree char *members =
        g_strdup_printf("\"address\":\"0x%" PRIx64 "\",\"length\":%" PRIu64, address, count);
    g_autoptr(cJSON) result = backend_call(call->adapter->backend, "readMemory", members, error);
    if (!result && error->kind != ERROR_UNREADABLE)
        return false;
    json_member_address(call->body, "address", address);
    json_member_string(call->body, "data", json_string(result, "data"));
    if (result && !parameter_get(result, "unreadable"))
        return true;
    /* The next page may be readable again. */
    uint64_t hole = result ? address_value(parameter_get(result, "unreadable")) : address;
    json_member_number(call->body, "unreadableBytes",
                       (int64_t)MIN(address + count - hole, SMALLEST_PAGE - hole % SMALLEST_PAGE));
    return true;
}
