/* Requests to a stub, and their replies. Not thread-safe.
 *
 * Requests are queued, and go out together as one *flight*, which costs one round trip if the stub
 * bears pipelining. A reply's handler may queue more, for the next flight. So independent chains of
 * requests share their round trips.
 *
 * Failure is sticky: after the first, nothing is sent and no handler is called. */
#pragma once

#include "targets/remote/packet.h"
#include "targets/remote/transport.h"

#include <stdatomic.h>

/* `reply` lasts for the call. A handler must not flush. */
typedef void reply_handler(void *context, uint64_t argument, const GString *reply);

struct link {
    struct transport transport;
    char *address;
    int64_t patience_us; /* For each reply. */
    _Atomic uint64_t *round_trips;
    bool is_pipelined; /* Otherwise each packet is acknowledged, and answered before the next. */
    GQueue events;     /* The texts of stop replies that no request asked for. */
    bool has_failed;
    struct error error;

    /* The link's own. */
    GArray *queue;
    GString *output;
    GString *input;
    size_t taken_size; /* Of the input. */
    GString *body;
    GString *last_packet;
    unsigned retry_count;
    size_t owed_count; /* Of "OK"s that nobody waits for. */
};

/* The caller opens the transport. */
void link_init(struct link *link, const char *address, int64_t patience_us,
               _Atomic uint64_t *round_trips);
void link_deinit(struct link *link);

/* Records the first failure. The message goes on from "the stub at ADDRESS ". Yields false. */
__attribute__((format(printf, 2, 3))) bool link_fail(struct link *link, const char *format, ...);

/* Copies out the failure, if there has been one. */
bool link_check(const struct link *link, struct error *error);

/* Queues a request. `handler` may be NULL; `context` must last until the next flush. */
__attribute__((format(printf, 5, 6))) void link_ask(struct link *link, reply_handler *handler,
                                                    void *context, uint64_t argument,
                                                    const char *format, ...);

/* A handler that copies the reply to the GString in `context`. */
reply_handler link_keep_reply;

/* Sends flights until no request is left. */
bool link_flush(struct link *link);

/* Turns acknowledgements off, at the head of the next flight. The stub must have offered to. */
void link_start_pipelining(struct link *link);

/* Sends a packet now, and waits for nothing. Its reply is a mere "OK", or else an event. */
void link_tell(struct link *link, const char *text, bool is_answered_ok);
void link_interrupt(struct link *link);

/* Reads until there is an event or the deadline has passed. True if there is one. */
bool link_listen(struct link *link, int64_t deadline);

/* Ends the connection. `last_words`, unless NULL, are sent even after a failure. */
void link_hang_up(struct link *link, const char *last_words);
