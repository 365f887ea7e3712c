/* Reads a `stacks` result one thread at a time, and parses each distinct frame once. A tree of the
 * whole result would be ten times the size of its text, and most of it would be repeats. */
#pragma once

#include "protocol/json.h"

struct stack_reader {
    const char *next;
    const char *end;
    /* The caller sets these three. `convert` makes what stands for a frame, wherever it occurs. */
    void *(*convert)(const cJSON *frame, void *context);
    GDestroyNotify destroy;
    void *context;
    GHashTable *frames; /* From a frame's text, less its sp, to what was made of it. */
    GString *scratch;
};

/* Returns the result without its threads. `result` must outlive the reader. */
cJSON *stack_reader_init(struct stack_reader *reader, const GString *result);

/* Destroys what `convert` made. */
void stack_reader_deinit(struct stack_reader *reader);

/* Returns the next thread without its frames, or NULL, and replaces `frames` with those. */
cJSON *stack_reader_next(struct stack_reader *reader, GPtrArray *frames);

/* Words for a thread's `end`, or NULL if nothing is missing. Free them with g_free. */
char *stack_end_text(const cJSON *end);

/* The frame's `method` if no table led to it, or else NULL. */
const char *frame_guess(const cJSON *frame);
