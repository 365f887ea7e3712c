/* A client's byte stream as messages, on the event loop: framing and, over TCP, any TLS. */
#pragma once

#include "protocol/framing.h"
#include "server/spare_buffer.h"
#include "server/tls.h"

#include <uv.h>

struct channel {
    /* The owner sets these three, and zeroes the rest. */
    void (*on_event)(struct channel *channel); /* After each read and each write. */
    void (*on_closed)(struct channel *channel);
    struct spare_buffer *spare; /* It gets the texts that have been sent. */

    struct framer framer;
    struct tls *tls;
    uv_pipe_t streams[2];
    size_t stream_count; /* The first is read, and the last written. */
    size_t write_count;  /* Of those under way. */
    size_t received_size;
    bool checks_first_byte;
    const char *mismatch; /* Set if that byte was TLS and should not be, or the reverse. */
    bool is_reading;
    bool is_client_gone; /* Nothing more is sent. The owner may set it too. */
};

/* Takes over the descriptors, which are sockets or pipes and may be one and the same. */
void channel_open(struct channel *channel, uv_loop_t *loop, int input, int output);

/* `identity` is NULL for no TLS. */
void channel_open_tcp(struct channel *channel, uv_loop_t *loop, int socket,
                      const struct tls_identity *identity);

/* Drops what is unsent. The channel may be freed in `on_closed`. */
void channel_close(struct channel *channel);

void channel_set_reading(struct channel *channel, bool should_read);

/* As framer_next. */
enum framer_outcome channel_next(struct channel *channel, struct bytes *message,
                                 struct error *error);

/* Gives up on the rest of the input. False if that had been done already. */
bool channel_end_input(struct channel *channel);

/* No message will come besides those that have. */
bool channel_has_input_ended(const struct channel *channel);

/* Takes over `text`. */
void channel_send(struct channel *channel, GString *text);

/* Tells the client that nothing follows. May be repeated. */
void channel_end_output(struct channel *channel);

size_t channel_unsent_size(struct channel *channel);

/* For a channel that is not being read, and so would not find out. */
bool channel_has_hung_up(struct channel *channel);
