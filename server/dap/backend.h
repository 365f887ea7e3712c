/* The adapter's one target, reached through the same methods as any client uses. Calls run on the
 * caller's thread. */
#pragma once

#include "protocol/json.h"
#include "server/service.h"

struct backend;

/* `parameters` are those of the method `attach`, and `result` gets its result. */
struct backend *backend_attach(struct service *service, const cJSON *parameters, cJSON **result,
                               struct error *error);

/* Lets the target go. */
void backend_destroy(struct backend *backend);

/* `members` are the parameters but for `target`, as in `"tid":1`; or "". NULL on failure. */
GString *backend_call_for_text(struct backend *backend, const char *method, const char *members,
                               struct error *error);
cJSON *backend_call(struct backend *backend, const char *method, const char *members,
                    struct error *error);

/* Becomes readable when the target has crashed, exited or been lost. `wait` then says which. */
int backend_news_descriptor(const struct backend *backend);
void backend_take_news(struct backend *backend);
