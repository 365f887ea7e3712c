#include "server/subject.h"

#include "targets/file_target.h"
#include "targets/process/process.h"

const struct parameter search_parameters[] = {
    {"executable", TYPE_STRING},
    {"sysroot", TYPE_STRING},
    {"debugDirs", TYPE_STRING, .max_items = 100},
    {"sourceMap", TYPE_STRING_MAP},
    {0},
};

bool subject_open(struct subject *subject, struct service *service, const cJSON *parameters,
                  struct error *error) {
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
    subject->target =
        path ? file_target_create(path, &options, error)
             : process_target_create((int)json_integer(parameters, "pid"), &options, error);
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
    for (const struct parameter *parameter = search_parameters; parameter->name; parameter++)
        add_to_key(key, parameters, parameter->name);
    return g_string_free(key, false);
}
