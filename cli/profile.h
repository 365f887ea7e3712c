/* Stacks of names, and how often each was seen. */
#pragma once

#include "protocol/labels.h"
#include "targets/target.h"

#include <stdio.h>

/* No name holds it, as control characters in names are spelled out. */
#define PROFILE_SEPARATOR '\n'

struct profile {
    GHashTable *counts; /* From a stack, outermost name first, to a struct profile_entry. */
    GHashTable *names;  /* From a name to the same as plain text. */
    GString *scratch;
    uint64_t total;
};

struct profile_entry {
    uint64_t count;
    char stack[];
};

void profile_init(struct profile *profile);
void profile_deinit(struct profile *profile);

/* `labels` must have been prepared for `level`. */
void profile_add_thread(struct profile *profile, const struct thread *thread, struct labels *labels,
                        enum symbol_level level, uint64_t count);

/* For time that has no stack: `note` stands in for one. */
void profile_add_note(struct profile *profile, const char *name, const char *note, uint64_t count);

/* A new array of the entries, which it borrows. Stacks that start alike are neighbours. */
GPtrArray *profile_sort(const struct profile *profile);

/* One line for each stack: its names between semicolons, a space and its count. */
void profile_print_folded(const struct profile *profile, FILE *out);
