/* What went wrong with a module's or a target's files, kept to tell the client. Zero-initialize to
 * start. */
#pragma once

#include <glib.h>

enum {
    MAX_FAULTS = 8
};

struct faults {
    char *messages[MAX_FAULTS];
    size_t count;
};

/* Leaves the list ready for use again. */
void faults_deinit(struct faults *faults);

/* Drops repeats, and whatever is past the cap. */
__attribute__((format(printf, 2, 3))) void faults_add(struct faults *faults, const char *format,
                                                      ...);
void faults_add_all(struct faults *faults, const struct faults *more);

/* Appends copies of the messages, from g_malloc. */
void faults_warn(const struct faults *faults, GPtrArray *warnings);
