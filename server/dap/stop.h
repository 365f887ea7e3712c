/* The stacks of one stop, as far as the editor has asked for them, and the ids of their frames. A
 * frame keeps its place and its name, whatever debug files come or go during the stop. */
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

/* Fails unless the id is of this stop. A label has an id too, but no registers. */
bool stop_check_frame(const struct stop *stop, int id, bool *has_registers, struct error *error);

/* An object of names and values, which the caller frees; or NULL. */
cJSON *stop_registers(const struct stop *stop, int id, struct error *error);
