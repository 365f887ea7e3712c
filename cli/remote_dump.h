/* The stacks of a remote process, for `dump`. */
#pragma once

#include "cli/client.h"

/* `parameters` are those of `stacks`. If it `continues`, the program first runs until it crashes.
 *
 * A signal to stop takes effect only once the process has been detached from, since a closed
 * socket would leave it frozen. */
struct reply remote_dump(struct client *client, const cJSON *parameters, bool continues);
