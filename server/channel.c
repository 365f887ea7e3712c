#include "server/channel.h"

#include "support/socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

enum {
    KERNEL_BUFFER_SIZE = 1 << 20, /* Most replies then go out in one write. */
    READ_SIZE = 64 << 10,
    MAX_SILENCE_MS = 120000,
};

struct write {
    uv_write_t request;
    struct channel *channel;
    GString *text;
    char prefix[FRAME_PREFIX_SIZE];
};

static uv_stream_t *input_of(struct channel *channel) {
    return (uv_stream_t *)&channel->streams[0];
}

static uv_stream_t *output_of(struct channel *channel) {
    return (uv_stream_t *)&channel->streams[channel->stream_count - 1];
}

static void open_streams(struct channel *channel, uv_loop_t *loop, int input, int output) {
    framer_init(&channel->framer);
    channel->stream_count = input == output ? 1 : 2;
    for (size_t i = 0; i < channel->stream_count; i++) {
        uv_pipe_init(loop, &channel->streams[i], false);
        channel->streams[i].data = channel;
        channel->is_client_gone |= uv_pipe_open(&channel->streams[i], i ? output : input) != 0;
    }
}

void channel_open(struct channel *channel, uv_loop_t *loop, int input, int output) {
    open_streams(channel, loop, input, output);
    if (uv_send_buffer_size((uv_handle_t *)output_of(channel), &(int){KERNEL_BUFFER_SIZE}) != 0)
        fcntl(output, F_SETPIPE_SZ, KERNEL_BUFFER_SIZE);
}

void channel_open_tcp(struct channel *channel, uv_loop_t *loop, int socket,
                      const struct tls_identity *identity) {
    open_streams(channel, loop, socket, socket);
    channel->tls = identity ? tls_create_server(identity) : NULL;
    channel->checks_first_byte = true;
    /* A client whose host has vanished must not keep a process paused. */
    socket_tune_tcp(socket);
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){MAX_SILENCE_MS}, sizeof(int));
}

static void on_stream_closed(uv_handle_t *stream) {
    struct channel *channel = stream->data;
    if (--channel->stream_count > 0)
        return;
    framer_deinit(&channel->framer);
    g_clear_pointer(&channel->tls, tls_destroy);
    channel->on_closed(channel);
}

void channel_close(struct channel *channel) {
    for (size_t i = 0; i < channel->stream_count; i++)
        uv_close((uv_handle_t *)&channel->streams[i], on_stream_closed);
}

static void on_written(uv_write_t *request, int status) {
    struct write *write = (struct write *)request;
    struct channel *channel = write->channel;
    spare_buffer_offer(channel->spare, write->text);
    g_free(write);
    channel->write_count--;
    channel->is_client_gone |= status < 0;
    channel->on_event(channel);
}

/* Takes over `text`. */
static void write_out(struct channel *channel, const char *prefix, GString *text,
                      const char *suffix) {
    struct write *write = g_new(struct write, 1);
    *write = (struct write){.channel = channel, .text = text};
    uv_buf_t parts[] = {
        {.base = write->prefix, .len = g_strlcpy(write->prefix, prefix, sizeof write->prefix)},
        {.base = text->str, .len = text->len},
        {.base = (char *)suffix, .len = strlen(suffix)}};
    /* libuv would spend another turn of the loop on an empty last part. */
    unsigned part_count = G_N_ELEMENTS(parts) - !*suffix;
    if (!channel->is_client_gone &&
        uv_write(&write->request, output_of(channel), parts, part_count, on_written) == 0) {
        channel->write_count++;
        return;
    }
    channel->is_client_gone = true;
    g_string_free(text, true);
    g_free(write);
}

static void write_tls_output(struct channel *channel) {
    GString *output = tls_take_output(channel->tls);
    if (output)
        write_out(channel, "", output, "");
}

void channel_send(struct channel *channel, GString *text) {
    char prefix[FRAME_PREFIX_SIZE];
    const char *suffix;
    framer_wrap(&channel->framer, text->len, prefix, &suffix);
    if (!channel->tls) {
        write_out(channel, prefix, text, suffix);
        return;
    }
    tls_send(channel->tls, prefix, strlen(prefix));
    tls_send(channel->tls, text->str, text->len);
    tls_send(channel->tls, suffix, strlen(suffix));
    spare_buffer_offer(channel->spare, text);
    write_tls_output(channel);
}

void channel_end_output(struct channel *channel) {
    if (!channel->tls)
        return;
    tls_finish(channel->tls);
    write_tls_output(channel);
}

size_t channel_unsent_size(struct channel *channel) {
    return uv_stream_get_write_queue_size(output_of(channel));
}

static void lend_buffer(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer) {
    (void)handle;
    (void)suggested_size;
    static char storage[READ_SIZE]; /* A process has one loop. */
    *buffer = uv_buf_init(storage, sizeof storage);
}

static void feed(struct channel *channel, const char *data, size_t size) {
    channel->received_size += size;
    framer_feed(&channel->framer, data, size);
}

static void decrypt(struct channel *channel, const char *data, size_t size) {
    g_autoptr(GString) plain = g_string_new(NULL);
    struct error error;
    bool ok = tls_receive(channel->tls, data, size, plain, &error);
    write_tls_output(channel);
    channel->is_client_gone |= !ok;
    if (plain->len > 0)
        feed(channel, plain->str, plain->len);
    if (tls_has_peer_finished(channel->tls))
        feed(channel, "", 0);
}

static void take_bytes(struct channel *channel, const char *data, size_t size) {
    bool has_tls = channel->tls != NULL;
    if (channel->checks_first_byte && (data[0] == TLS_FIRST_BYTE) != has_tls) {
        channel->mismatch =
            has_tls ? "this server speaks only TLS; connect with its fingerprint or its CA"
                    : "this server does not speak TLS";
        g_clear_pointer(&channel->tls, tls_destroy);
    } else {
        (has_tls ? decrypt : feed)(channel, data, size);
    }
    channel->checks_first_byte = false;
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    struct channel *channel = stream->data;
    if (count == 0)
        return;
    /* After the end of its input, a client may still be waiting for replies. */
    channel->is_client_gone |= count < 0 && count != UV_EOF;
    if (count < 0)
        feed(channel, "", 0);
    else
        take_bytes(channel, buffer->base, count);
    channel->on_event(channel);
}

void channel_set_reading(struct channel *channel, bool should_read) {
    if (should_read && !channel->is_reading)
        channel->is_client_gone |= uv_read_start(input_of(channel), lend_buffer, on_read) != 0;
    else if (!should_read && channel->is_reading)
        uv_read_stop(input_of(channel));
    channel->is_reading = should_read;
}

enum framer_outcome channel_next(struct channel *channel, struct bytes *message,
                                 struct error *error) {
    if (channel->mismatch && channel_end_input(channel)) {
        error_format(error, ERROR_PERMISSION_DENIED, "%s", channel->mismatch);
        return FRAMER_ERROR;
    }
    return framer_next(&channel->framer, message, error);
}

bool channel_end_input(struct channel *channel) {
    bool was_broken = channel->framer.is_broken;
    channel->framer.is_broken = true;
    return !was_broken;
}

bool channel_has_input_ended(const struct channel *channel) {
    return channel->framer.is_at_end || channel->framer.is_broken;
}

bool channel_has_hung_up(struct channel *channel) {
    struct pollfd output = {-1};
    uv_fileno((uv_handle_t *)output_of(channel), &output.fd);
    return poll(&output, 1, 0) > 0;
}
