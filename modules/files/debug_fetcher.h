/* Downloads debug files from debuginfod servers, in the background. Thread-safe.
 *
 * Each download is a process of its own. So it carries on after a one-off dump has printed its
 * answer and exited, and the server never loads an HTTP client. */
#pragma once

#include "support/cursor.h"

enum {
    DOWNLOAD_WAIT_US = 2000000 /* The longest that a request waits for downloads. */
};

struct debug_fetcher;

/* `command` is a NULL-terminated argument list, to which the build-id is added. It must print
 * lines of "BYTES_DONE BYTES_IN_ALL", and last the file's absolute path or why there is none. It
 * must outlive the process, as the fetcher itself does. */
struct debug_fetcher *debug_fetcher_create(const char *const *command);

/* The downloaded file's absolute path, or else why there is none for now. The caller frees it.
 * Starts the download if need be, and waits for it until `wait_until`, but only while it is new.
 * `label` is for progress. */
char *debug_fetcher_get(struct debug_fetcher *fetcher, struct bytes build_id, const char *label,
                        int64_t wait_until);

/* Stops showing progress, and says on a terminal how many downloads carry on. */
void debug_fetcher_leave(struct debug_fetcher *fetcher);
