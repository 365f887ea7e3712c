/* The stacks of one stop, as far as the editor has asked for them, and the ids of their frames. */
#pragma once

#include "server/dap/backend.h"
#include "server/dap/frame.h"

struct stop;

/* `last_id` counts on from stop to stop, so that an id from an earlier one is refused. */
struct stop *stop_create(struct backend *backend, struct dialect dialect, int *last_id);
void stop_destroy(struct stop *stop);

/* Appends the members of a `stackTrace` response. A `count` of 0 means all. */
bool stop_append_page(struct stop *stop, int tid, size_t start, size_t count, GString *out,
                      struct error *error);

struct frame_place {
    int tid;
    int index; /* As the method `frames` counts; or -1 for a label, which is no frame. */
};

bool stop_find_frame(const struct stop *stop, int id, struct frame_place *place,
                     struct error *error);
