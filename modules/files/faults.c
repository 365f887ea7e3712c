#include "modules/files/faults.h"

#include <glib.h>

void faults_deinit(struct faults *faults) {
    while (faults->count > 0)
        g_free(faults->messages[--faults->count]);
}

void faults_add(struct faults *faults, const char *format, ...) {
    if (faults->count == MAX_FAULTS)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < faults->count; i++) {
        if (strcmp(faults->messages[i], message) == 0)
            return;
    }
    faults->messages[faults->count++] = g_steal_pointer(&message);
}

void faults_add_all(struct faults *faults, const struct faults *more) {
    for (size_t i = 0; i < more->count; i++)
        faults_add(faults, "%s", more->messages[i]);
}

void faults_warn(const struct faults *faults, GPtrArray *warnings) {
    for (size_t i = 0; i < faults->count; i++)
        g_ptr_array_add(warnings, g_strdup(faults->messages[i]));
}
