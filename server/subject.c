#include "server/subject.h"

#include "targets/core/core.h"
#include "targets/file_target.h"
#include "targets/process/process.h"
#include "targets/remote/remote.h"
#include "targets/supplied/supplied.h"

const struct parameter search_parameters[] = {
    {"executable", TYPE_STRING, "An unstripped copy of the program"},
    {"sysroot", TYPE_STRING, "A directory under which to look for the target's files too"},
    {"debugDirs", TYPE_STRING, "More directories with debug files", .max_items = 100},
    {"sourceMap", TYPE_STRING_MAP, "Source paths under each key are shown as under its value"},
    {0},
};

const struct parameter remote_parameters[] = {
    {"remote", TYPE_STRING, "A stub such as gdbserver, at HOST:PORT or unix:PATH",
     .is_one_of = true},
    {"stubTimeoutMs", TYPE_INTEGER, "How long the stub may take over each reply; 10000 by default",
     .minimum = 1, .maximum = INT32_MAX},
    {0},
};

const struct parameter core_parameter[] = {
    {"core", TYPE_STRING, "The path of a core file", .is_one_of = true}, {0}};

static const struct parameter *const opening_tables[] = {search_parameters, remote_parameters,
                                                         core_parameter, NULL};

const char *subject_opening_parameter(const cJSON *parameters) {
    for (const struct parameter *const *table = opening_tables; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++) {
            if (parameter_get(parameters, parameter->name))
                return parameter->name;
        }
    }
    return NULL;
}

bool subject_open(struct subject *subject, struct service *service, const cJSON *parameters,
                  bool is_one_off, const atomic_bool *is_unwanted, struct error *error) {
    g_autoptr(GPtrArray) directories = g_ptr_array_new();
    const cJSON *list = parameter_get(parameters, "debugDirs");
    const cJSON *directory;
    cJSON_ArrayForEach (directory, list)
        g_ptr_array_add(directories, directory->valuestring);
    g_ptr_array_add(directories, NULL);
    struct target_options options = {json_string(parameters, "executable"),
                                     json_string(parameters, "sysroot"),
                                     (char **)directories->pdata, service->cache, service->fetcher};
    const char *path = json_string(parameters, "path");
    const char *core = json_string(parameters, "core");
    const char *arch = json_string(parameters, "arch");
    int pid = (int)json_integer(parameters, "pid");
    int64_t timeout_ms = json_integer(parameters, "stubTimeoutMs");
    struct remote_options remote = {json_string(parameters, "remote"),
                                    pid,
                                    timeout_ms ? timeout_ms : REMOTE_DEFAULT_TIMEOUT_MS,
                                    service->allows_commands,
                                    is_one_off,
                                    &service->round_trip_count,
                                    &service->remote_count,
                                    is_unwanted};
    if (timeout_ms && !remote.address)
        return FAIL(error, ERROR_INVALID_PARAMS, "\"stubTimeoutMs\" goes with \"remote\"");
    subject->target = remote.address ? remote_target_create(&remote, &options, error)
                      : core         ? core_target_create(core, is_one_off, &options, error)
                      : arch         ? supplied_target_create(arch, &options, error)
                      : path         ? file_target_create(path, &options, error)
                                     : process_target_create(pid, &options, error);
    if (!subject->target)
        return false;
    subject->labels = labels_create(subject->target->map, parameter_get(parameters, "sourceMap"));
    return true;
}

void subject_close(struct subject *subject) {
    g_clear_pointer(&subject->labels, labels_destroy);
    g_clear_pointer(&subject->target, target_destroy);
}

static void add_to_key(GString *key, const cJSON *parameters, const char *name) {
    const cJSON *value = parameter_get(parameters, name);
    if (value) {
        json_append_key(key, name);
        json_append_tree(key, cJSON_Duplicate(value, true));
    }
}

char *subject_key(const cJSON *parameters) {
    GString *key = g_string_new(NULL);
    add_to_key(key, parameters, "pid");
    add_to_key(key, parameters, "path");
    add_to_key(key, parameters, "arch");
    for (const struct parameter *const *table = opening_tables; *table; table++) {
        for (const struct parameter *parameter = *table; parameter->name; parameter++)
            add_to_key(key, parameters, parameter->name);
    }
    return g_string_free(key, false);
}
