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

enum error_kind error_kind_of(int64_t code) {
    for (enum error_kind kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        if (kinds[kind].code == code)
            return kind;
    }
    return ERROR_SYSTEM;
}
