/* Turns a frame of the `stacks` method into a DAP StackFrame. */
#pragma once

#include "protocol/json.h"

/* What the editor asked for in `initialize`. */
struct dialect {
    bool lines_start_at_0;
    bool columns_start_at_0;
    bool uses_uris;
};

struct frame_style {
    struct dialect dialect;
    GHashTable *sources; /* From a path to its rendered Source, or to NULL if it is not here. */
};

void frame_style_init(struct frame_style *style, struct dialect dialect);
void frame_style_deinit(struct frame_style *style);

/* Each returns a GRefString: every member but `id`, with a comma before each. */
char *frame_render(const cJSON *frame, struct frame_style *style);
char *frame_render_label(const char *text);

/* Names alone would not do: two modules can have the same. */
void json_member_module_id(GString *out, const char *key, const char *name, uint64_t load_bias);
