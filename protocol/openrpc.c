#include "protocol/openrpc.h"

cJSON *openrpc_create(void) {
    cJSON *document = cJSON_CreateObject();
    cJSON_AddStringToObject(document, "openrpc", "1.3.2");
    cJSON *info = cJSON_AddObjectToObject(document, "info");
    cJSON_AddStringToObject(info, "title", "stackd");
    cJSON_AddStringToObject(info, "version", STACKD_VERSION);
    cJSON_AddStringToObject(info, "description",
                            "Native stacks of Linux processes. Names and choices also match in "
                            "another letter case, and a null parameter counts as not given.");
    cJSON_AddArrayToObject(document, "methods");
    cJSON *errors =
        cJSON_AddObjectToObject(cJSON_AddObjectToObject(document, "components"), "errors");
    cJSON *error;
#define X(name, code, kind)                                                                        \
    error = cJSON_AddObjectToObject(errors, kind);                                                 \
    cJSON_AddNumberToObject(error, "code", code);                                                  \
    cJSON_AddStringToObject(error, "message", kind);
    ERROR_KINDS(X)
#undef X
    return document;
}

static cJSON *describe_parameter(const struct parameter *parameter) {
    cJSON *descriptor = cJSON_CreateObject();
    cJSON_AddStringToObject(descriptor, "name", parameter->name);
    cJSON_AddStringToObject(descriptor, "description", parameter->about);
    cJSON_AddBoolToObject(descriptor, "required", parameter->is_required);
    g_autofree char *schema = parameter_schema(parameter);
    cJSON_AddRawToObject(descriptor, "schema", schema);
    /* OpenRPC itself has no way to say these. */
    if (parameter->is_one_of)
        cJSON_AddTrueToObject(descriptor, "x-exactlyOne");
    if (parameter->may_join)
        cJSON_AddStringToObject(descriptor, "x-mayJoin", parameter->may_join);
    return descriptor;
}

void openrpc_add_method(cJSON *document, const char *name, const char *summary, const char *result,
                        const struct parameter *const *tables) {
    cJSON *method = cJSON_CreateObject();
    cJSON_AddItemToArray(cJSON_GetObjectItem(document, "methods"), method);
    cJSON_AddStringToObject(method, "name", name);
    cJSON_AddStringToObject(method, "summary", summary);
    cJSON_AddStringToObject(method, "paramStructure", "by-name");
    cJSON *parameters = cJSON_AddArrayToObject(method, "params");
    int required_count = 0; /* The specification wants these first. */
    for (; *tables; tables++) {
        for (const struct parameter *parameter = *tables; parameter->name; parameter++) {
            if (parameter->is_required && required_count++ < cJSON_GetArraySize(parameters))
                cJSON_InsertItemInArray(parameters, required_count - 1,
                                        describe_parameter(parameter));
            else
                cJSON_AddItemToArray(parameters, describe_parameter(parameter));
        }
    }
    cJSON *descriptor = cJSON_AddObjectToObject(method, "result");
    cJSON_AddStringToObject(descriptor, "name", "result");
    cJSON_AddStringToObject(descriptor, "description", result);
    cJSON_AddStringToObject(cJSON_AddObjectToObject(descriptor, "schema"), "type", "object");
}
