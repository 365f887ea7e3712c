/* The Debug Adapter Protocol on standard input and output, translated onto the methods. */
#pragma once

#include "server/service.h"

/* Returns once it has let go of the target: after `disconnect`, at the end of the input, or on one
 * of STOP_SIGNALS. Fails if the input is not DAP. Call it before any thread is started. */
bool dap_run(struct service *service, struct error *error);

/* The names of the arguments that `command` takes, with commas between. Free them with g_free. */
char *dap_argument_names(const char *command);
