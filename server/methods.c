#include "server/methods.h"

#include "protocol/openrpc.h"
#include "protocol/supply.h"
#include "protocol/view.h"

enum {
    MAX_ADDRESSES = 500000
};

#define TARGET "target", TYPE_INTEGER, "A handle from attach", ID_RANGE
#define PID                                                                                        \
    "pid", TYPE_INTEGER, "A local process or, with a remote, one for gdbserver --multi", ID_RANGE, \
        .is_one_of = true, .may_join = "remote"

static const struct parameter target[] = {{TARGET, .is_required = true}, {0}};
static const struct parameter target_or_pid[] = {{TARGET, .is_one_of = true}, {PID}, {0}};
static const struct parameter target_or_path[] = {
    {TARGET, .is_one_of = true},
    {"path", TYPE_STRING, "The path of an ELF file", .is_one_of = true},
    {0}};
static const struct parameter address[] = {{"address", TYPE_ADDRESS,
                                            "A runtime address or, with a path, an ELF address",
                                            .is_required = true},
                                           {0}};

static const struct method methods[] = {
    {"hello",
     "Greet the server",
     "name, version, protocol and architectures",
     METHOD_STANDS_ALONE,
     run_hello,
     {PARAMETERS(
         {"token", TYPE_STRING, "The server's token. Over TCP, this must be the first request"})}},
    {"stats", "Count the server's clients, targets and cache use",
     "connections, targets, requests, remoteRoundTrips and cache", METHOD_STANDS_ALONE, run_stats},
    {"rpc.discover", "Describe the methods", "This OpenRPC document", METHOD_STANDS_ALONE,
     run_discover},
    {"attach",
     "Open a process, a remote or a core",
     "target, pid, arch and state",
     METHOD_OPENS_SUBJECT,
     run_attach,
     {PARAMETERS({PID}, {"catch", TYPE_BOOLEAN, "Stop a local process at a fatal signal"}),
      remote_parameters, core_parameter, search_parameters}},
    {"detach",
     "Release a target, and end its pause",
     "An empty object",
     METHOD_CLOSES_SUBJECT,
     run_detach,
     {target}},
    {"threads",
     "List the threads",
     "pid, name, arch, and threads with tid, name and state",
     METHOD_USES_SUBJECT,
     run_threads,
     {target_or_pid}},
    {"frames",
     "Walk one thread's stack",
     "tid, name, state, frames and end",
     METHOD_USES_SUBJECT,
     run_frames,
     {target_or_pid, PARAMETERS({"tid", TYPE_INTEGER, "The thread", ID_RANGE, .is_required = true}),
      view_parameters, registers_parameter, symbols_parameter, search_parameters}},
    {"stacks",
     "Walk every thread's stack",
     "pid, name, arch, threads as from frames, and any deadlocks",
     METHOD_USES_SUBJECT,
     run_stacks,
     {target_or_pid, remote_parameters, core_parameter,
      PARAMETERS({"consistent", TYPE_BOOLEAN, "Take all threads at one instant"},
                 {"group", TYPE_BOOLEAN, "Merge threads that have the same stack"}),
      view_parameters, registers_parameter, symbols_parameter, search_parameters}},
    {"modules",
     "List the program and its libraries",
     "modules, with their addresses and what was found for each",
     METHOD_USES_SUBJECT,
     run_modules,
     {target_or_pid, search_parameters}},
    {"pause", "Stop every thread", "state", METHOD_USES_SUBJECT, run_pause, {target}},
    {"resume", "End this handle's pause", "state", METHOD_USES_SUBJECT, run_resume, {target}},
    {"wait",
     "Wait for a pause, a crash, an exit or a function",
     "state, and any of tid, signal, exitCode and function",
     METHOD_WAITS,
     run_wait,
     {target,
      PARAMETERS({"timeoutMs", TYPE_INTEGER, "How long to wait; no limit by default",
                  .maximum = INT32_MAX},
                 {"function", TYPE_STRING, "Also return once a thread has this on its stack"})}},
    {"readMemory",
     "Read the target's memory",
     "data in base64, and unreadable if memory ends part way",
     METHOD_USES_SUBJECT,
     run_read_memory,
     {target, address,
      PARAMETERS({"length", TYPE_INTEGER, "How many bytes", .is_required = true,
                  .maximum = MAX_READ_LENGTH})}},
    {"symbolize",
     "Name addresses",
     "addresses, each with address and frames",
     METHOD_USES_SUBJECT,
     run_symbolize,
     {target_or_path,
      PARAMETERS({"addresses", TYPE_ADDRESS,
                  "Each is looked up as it is, so subtract 1 from a return address",
                  .is_required = true, .max_items = MAX_ADDRESSES}),
      symbols_parameter, search_parameters}},
    {"explain",
     "Give the unwind rule at an address",
     "The rule, its range, and its source",
     METHOD_USES_SUBJECT,
     run_explain,
     {target_or_path, address, search_parameters}},
    {"unwind",
     "Walk a stack from the caller's registers, memory and modules",
     "frames and end. If end has a length, add the memory at its address and ask again",
     METHOD_USES_SUBJECT,
     run_unwind,
     {supply_parameters, view_parameters, symbols_parameter, SEARCH_PARAMETERS_BUT_EXECUTABLE}},
};

bool run_discover(struct method_call *call, struct error *error) {
    (void)error;
    cJSON *document = openrpc_create();
    for (const struct method *method = methods; method < methods + G_N_ELEMENTS(methods); method++)
        openrpc_add_method(document, method->name, method->summary, method->result,
                           method->parameters);
    json_append_tree(call->out, document);
    return true;
}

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
