/* Checks a request's parameters against a table, so that methods can read them with no checks of
 * their own. Names and choices match in any letter case, and a null stands for absent. */
#pragma once

#include "protocol/json.h"
#include "support/error.h"

enum parameter_type {
    TYPE_BOOLEAN,
    TYPE_INTEGER,
    TYPE_STRING,
    TYPE_CHOICE,
    TYPE_ADDRESS,
    TYPE_MODULE_OR_RANGE, /* A string, or {"from", "to"}. */
    TYPE_STRING_MAP,
    TYPE_OBJECT, /* The method checks its members. */
    TYPE_RECORD, /* An object with the members in `fields`. */
};

/* A table ends with a row that has no name. */
struct parameter { // NOLINT(*.Padding): rows give the first three in this order.
    const char *name;
    enum parameter_type type;
    const char *about; /* For rpc.discover. Every parameter has one. */
    bool is_required;
    bool is_one_of;   /* Exactly one of a method's parameters with this flag must be given. */
    size_t max_items; /* If not 0, the value is a list of the type. */
    int64_t minimum;
    int64_t maximum;
    const char *may_join;       /* Another of those, beside which this one does not count. */
    const char *const *choices; /* Ends with NULL. */
    const struct parameter *fields;
};

#define PARAMETERS(...) ((const struct parameter[]){__VA_ARGS__, {0}})

/* The range of a pid, a tid or a handle. */
#define ID_RANGE .minimum = 1, .maximum = INT32_MAX

/* `tables` ends with NULL. `parameters` may be NULL. */
bool parameters_check(const char *method, const struct parameter *const *tables,
                      const cJSON *parameters, struct error *error);

bool parameter_check(const struct parameter *parameter, const cJSON *value, struct error *error);

/* The JSON Schema of the values that pass the check. The caller frees it. */
char *parameter_schema(const struct parameter *parameter);

/* NULL if it is absent. */
const cJSON *parameter_get(const cJSON *parameters, const char *name);

/* For values that have passed the check. */
uint64_t address_value(const cJSON *value);
size_t choice_value(const cJSON *value, const char *const *choices);
