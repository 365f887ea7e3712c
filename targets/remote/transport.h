/* The byte stream to a stub: TCP, a Unix socket, or a command's standard input and output. */
#pragma once

#include "support/error.h"

#include <stdint.h>
#include <sys/types.h>

struct transport {
    int socket;    /* Non-blocking; -1 once closed. */
    pid_t command; /* 0 if there is none. */
};

/* `address` is "HOST:PORT", "unix:PATH" or, if commands are allowed, "| COMMAND". Call
 * `transport_deinit` even on failure. */
bool transport_init(struct transport *transport, const char *address, bool allows_command,
                    int64_t deadline, struct error *error);
void transport_deinit(struct transport *transport);

/* Waits for poll's `events`. False once the deadline has passed. */
bool transport_wait(const struct transport *transport, short events, int64_t deadline);

/* Ends the stream, and gives the other end until the deadline to read what was sent. */
void transport_hang_up(struct transport *transport, int64_t deadline);
