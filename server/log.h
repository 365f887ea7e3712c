/* A server's lines on standard error. Thread-safe. A line that would have to wait for its reader is
 * dropped, and the next one says so. */
#pragma once

#include "support/error.h"

enum log_level {
    LOG_LEVEL_ERROR, /* Nothing while the server runs. */
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
};

/* In the order of the levels, and then NULL. */
extern const char *const log_level_names[];

/* Before there are threads. */
void log_set_level(enum log_level level);

/* The text may hold any bytes. `client` is a connection's number, or 0. */
__attribute__((format(printf, 3, 4))) void log_line(enum log_level level, unsigned client,
                                                    const char *format, ...);

/* A warning. `what` is a method, or the like. */
void log_refusal(unsigned client, const char *what, const struct error *why);
