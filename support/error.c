#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>

static const struct {
    int code;
    const char *name;
} kinds[] = {
#define X(name, code, kind) {code, kind},
    ERROR_KINDS(X)
#undef X
};

void error_format(struct error *error, enum error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

int error_code(enum error_kind kind) {
    return kinds[kind].code;
}

const char *error_kind_name(enum error_kind kind) {
    return kinds[kind].name;
}
