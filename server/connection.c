#include "server/connection.h"

#include "protocol/framing.h"
#include "server/descriptors.h"
#include "server/session.h"
#include "support/socket.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>

enum {
    MAX_CONNECTIONS = 1024,
    /* Past any of these three, a client is not read from. */
    MAX_OPEN_JOBS = 64,
    MAX_OPEN_SIZE = 2 * MAX_MESSAGE_SIZE,
    MAX_UNSENT_SIZE = 4 << 20,
    /* Past this, even the requests that have been read are held back. */
    MAX_BACKLOG_SIZE = 64 << 20,
    HANG_UP_CHECK_MS = 200,
    KERNEL_BUFFER_SIZE = 1 << 20, /* Most replies then go out in one write. */
    READ_SIZE = 64 << 10,
    MAX_SILENCE_MS = 120000,
};

struct connection {
    struct session_host session_host;
    struct connection_host *host;
    GList link;
    struct session *session;
    struct framer framer;
    const struct entrance *entrance; /* These three are for TCP. */
    struct tls *tls;
    struct visitor *visitor; /* Until the token has come. */
    size_t received_size;
    uv_pipe_t streams[2];
    size_t stream_count; /* The first is read, and the last written. */
    size_t write_count;
    size_t running_count;
    GQueue held_jobs;
    bool is_admitted;
    bool is_reading;
    bool is_client_gone;
    bool is_closing;
};

struct write {
    uv_write_t request;
    struct connection *connection;
    GString *text;
    char prefix[FRAME_PREFIX_SIZE];
};

static void advance(struct connection *connection);

static uv_stream_t *input_of(struct connection *connection) {
    return (uv_stream_t *)&connection->streams[0];
}

static uv_stream_t *output_of(struct connection *connection) {
    return (uv_stream_t *)&connection->streams[connection->stream_count - 1];
}

static void on_written(uv_write_t *request, int status) {
    struct write *write = (struct write *)request;
    struct connection *connection = write->connection;
    g_string_free(write->text, true);
    g_free(write);
    connection->write_count--;
    connection->is_client_gone |= status < 0;
    advance(connection);
}

/* Takes over `text`. */
static void write_out(struct connection *connection, const char *prefix, GString *text,
                      const char *suffix) {
    struct write *write = g_new(struct write, 1);
    *write = (struct write){.connection = connection, .text = text};
    uv_buf_t parts[] = {
        {.base = write->prefix, .len = g_strlcpy(write->prefix, prefix, sizeof write->prefix)},
        {.base = text->str, .len = text->len},
        {.base = (char *)suffix, .len = strlen(suffix)}};
    /* libuv would spend another turn of the loop on an empty last part. */
    unsigned part_count = G_N_ELEMENTS(parts) - !*suffix;
    if (!connection->is_client_gone &&
        uv_write(&write->request, output_of(connection), parts, part_count, on_written) == 0) {
        connection->write_count++;
        return;
    }
    connection->is_client_gone = true;
    g_string_free(text, true);
    g_free(write);
}

static void write_tls_output(struct connection *connection) {
    GString *output = tls_take_output(connection->tls);
    if (output)
        write_out(connection, "", output, "");
}

static void finish_output(struct connection *connection) {
    if (!connection->tls)
        return;
    tls_finish(connection->tls);
    write_tls_output(connection);
}

static void send_response(struct session_host *host, GString *text) {
    struct connection *connection = (struct connection *)host;
    char prefix[FRAME_PREFIX_SIZE];
    const char *suffix;
    framer_wrap(&connection->framer, text->len, prefix, &suffix);
    if (!connection->tls) {
        write_out(connection, prefix, text, suffix);
        return;
    }
    tls_send(connection->tls, prefix, strlen(prefix));
    tls_send(connection->tls, text->str, text->len);
    tls_send(connection->tls, suffix, strlen(suffix));
    g_string_free(text, true);
    write_tls_output(connection);
}

static bool permit_request(struct session_host *host, const struct request *request,
                           struct error *error) {
    return entrance_permits(((struct connection *)host)->entrance, request, error);
}

/* The connection ends once the client has been told why. */
static void turn_away(struct connection *connection, const struct error *why) {
    if (!connection->framer.is_broken)
        session_refuse(connection->session, why);
    connection->framer.is_broken = true;
}

static void evict_visitor(void *connection, const struct error *why) {
    turn_away(connection, why);
    finish_output(connection);
    connection_abort(connection);
}

static void finish_wait(void *connection, void *job) {
    session_finish_job(job);
    advance(connection);
}

static void finish_job(void *connection, void *job) {
    ((struct connection *)connection)->running_count--;
    finish_wait(connection, job);
}

static void hand_to_workers(struct connection *connection, struct job *job) {
    connection->running_count++;
    workers_start(connection->host->workers, job, finish_job, connection);
}

/* A short request can have a huge reply, and a batch can ask for a thousand at once. */
static void start_held_jobs(struct connection *connection) {
    while (connection->held_jobs.head &&
           (connection->is_client_gone ||
            (connection->running_count < MAX_OPEN_JOBS &&
             uv_stream_get_write_queue_size(output_of(connection)) < MAX_BACKLOG_SIZE)))
        hand_to_workers(connection, g_queue_pop_head(&connection->held_jobs));
}

static void start_job(struct session_host *host, struct job *job) {
    struct connection *connection = (struct connection *)host;
    if (job_is_waiting(job)) {
        waiting_room_enter(connection->host->waiting_room, job, finish_wait, connection);
    } else if (!job->message) {
        hand_to_workers(connection, job); /* It lets a target go. */
    } else {
        g_queue_push_tail(&connection->held_jobs, job);
        start_held_jobs(connection);
    }
}

static void lend_buffer(uv_handle_t *handle, size_t suggested_size, uv_buf_t *buffer) {
    (void)handle;
    (void)suggested_size;
    static _Thread_local char storage[READ_SIZE];
    *buffer = uv_buf_init(storage, sizeof storage);
}

static void feed(struct connection *connection, const char *data, size_t size) {
    connection->received_size += size;
    framer_feed(&connection->framer, data, size);
}

static void decrypt(struct connection *connection, const char *data, size_t size) {
    g_autoptr(GString) plain = g_string_new(NULL);
    struct error error;
    bool ok = tls_receive(connection->tls, data, size, plain, &error);
    write_tls_output(connection);
    connection->is_client_gone |= !ok;
    if (plain->len > 0)
        feed(connection, plain->str, plain->len);
    if (tls_has_peer_finished(connection->tls))
        feed(connection, "", 0);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    struct connection *connection = stream->data;
    if (count == 0)
        return;
    /* After the end of its input, a client may still be waiting for replies. */
    connection->is_client_gone |= count < 0 && count != UV_EOF;
    struct error error;
    if (count < 0) {
        feed(connection, "", 0);
    } else if (connection->visitor &&
               !visitor_check_bytes(connection->visitor, buffer->base, &error)) {
        g_clear_pointer(&connection->tls, tls_destroy);
        turn_away(connection, &error);
    } else {
        (connection->tls ? decrypt : feed)(connection, buffer->base, count);
    }
    advance(connection);
}

static void on_stream_closed(uv_handle_t *stream) {
    struct connection *connection = stream->data;
    if (--connection->stream_count > 0)
        return;
    struct connection_host *host = connection->host;
    g_queue_unlink(&host->connections, &connection->link);
    host->admitted_count -= connection->is_admitted;
    session_destroy(connection->session);
    framer_deinit(&connection->framer);
    g_clear_pointer(&connection->tls, tls_destroy);
    g_free(connection);
    host->on_closed(host);
}

static bool has_room(struct connection *connection) {
    size_t busy_count = session_busy_count(connection->session);
    return !connection->is_client_gone && busy_count < MAX_OPEN_JOBS &&
           (busy_count == 0 || session_open_size(connection->session) < MAX_OPEN_SIZE) &&
           uv_stream_get_write_queue_size(output_of(connection)) < MAX_UNSENT_SIZE;
}

bool connection_host_has_room(const struct connection_host *host, struct error *error) {
    if (host->admitted_count >= MAX_CONNECTIONS)
        return FAIL(error, ERROR_LIMIT, "the server is at its limit of %d connections",
                    MAX_CONNECTIONS);
    return descriptors_check(host->service->descriptor_limit, error);
}

static void admit(struct connection *connection) {
    connection->is_admitted = true;
    connection->host->admitted_count++;
}

static void take_greeting(struct connection *connection) {
    struct bytes text;
    struct error error;
    enum framer_outcome outcome = framer_next(&connection->framer, &text, &error);
    GString *refusal;
    if (outcome == FRAMER_ERROR) {
        session_refuse(connection->session, &error);
        connection->framer.is_broken = true;
    } else if (outcome == FRAMER_NEEDS_MORE) {
        if (!gate_check_size(connection->received_size, &error))
            turn_away(connection, &error);
    } else if ((refusal = gate_refusal(connection->entrance->gate, text))) {
        send_response(&connection->session_host, refusal);
        connection->framer.is_broken = true;
    } else if (!connection_host_has_room(connection->host, &error)) {
        turn_away(connection, &error);
    } else {
        g_clear_pointer(&connection->visitor, visitor_destroy);
        admit(connection);
        session_receive(connection->session, text);
    }
}

/* True if it took every whole message that has come. */
static bool take_messages(struct connection *connection) {
    if (connection->visitor && has_room(connection))
        take_greeting(connection);
    while (has_room(connection)) {
        if (connection->visitor)
            return true;
        struct bytes text;
        struct error error;
        enum framer_outcome outcome = framer_next(&connection->framer, &text, &error);
        if (outcome == FRAMER_NEEDS_MORE)
            return true;
        if (outcome == FRAMER_MESSAGE)
            session_receive(connection->session, text);
        else
            session_refuse(connection->session, &error);
    }
    return false;
}

static bool has_hung_up(struct connection *connection) {
    struct pollfd output = {-1};
    uv_fileno((uv_handle_t *)output_of(connection), &output.fd);
    return poll(&output, 1, 0) > 0;
}

/* Reading is what tells that a client has gone, and its pauses must not outlast it. */
static void check_for_hang_ups(uv_timer_t *timer) {
    struct connection_host *host = timer->data;
    bool has_unheard = false;
    for (GList *item = host->connections.head; item; item = item->next) {
        struct connection *connection = item->data;
        if (connection->is_reading || connection->is_client_gone || connection->is_closing)
            continue;
        has_unheard = true;
        if (has_hung_up(connection))
            connection_abort(connection);
    }
    if (!has_unheard)
        uv_timer_stop(timer);
}

static void set_reading(struct connection *connection, bool should_read) {
    if (should_read && !connection->is_reading)
        connection->is_client_gone = uv_read_start(input_of(connection), lend_buffer, on_read) != 0;
    else if (!should_read && connection->is_reading)
        uv_read_stop(input_of(connection));
    connection->is_reading = should_read;
    uv_timer_t *check = &connection->host->hang_up_check;
    if (!should_read && !uv_is_active((uv_handle_t *)check))
        uv_timer_start(check, check_for_hang_ups, HANG_UP_CHECK_MS, HANG_UP_CHECK_MS);
}

/* Called after every event, to do whatever has become possible. */
static void advance(struct connection *connection) {
    if (connection->is_closing)
        return;
    bool is_drained = take_messages(connection);
    bool has_ended = is_drained && (connection->framer.is_at_end || connection->framer.is_broken);
    set_reading(connection, is_drained && !has_ended);
    bool is_over = has_ended || connection->is_client_gone;
    if (is_over)
        session_close(connection->session, connection->is_client_gone);
    start_held_jobs(connection);
    if (!is_over)
        return;
    if (session_job_count(connection->session) == 0)
        finish_output(connection);
    if (session_job_count(connection->session) > 0 ||
        (connection->write_count > 0 && !connection->is_client_gone))
        return;
    connection->is_closing = true;
    g_clear_pointer(&connection->visitor, visitor_destroy);
    for (size_t i = 0; i < connection->stream_count; i++)
        uv_close((uv_handle_t *)&connection->streams[i], on_stream_closed);
}

void connection_abort(struct connection *connection) {
    connection->is_client_gone = true;
    advance(connection);
}

static void start_visit(struct connection *connection, int socket,
                        const struct entrance *entrance) {
    connection->entrance = entrance;
    connection->session_host.permits = permit_request;
    connection->tls = entrance->identity ? tls_create_server(entrance->identity) : NULL;
    connection->visitor =
        visitor_create(entrance, connection->host->loop, socket, evict_visitor, connection);
    /* A client whose host has vanished must not keep a process paused. */
    socket_tune_tcp(socket);
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){MAX_SILENCE_MS}, sizeof(int));
}

void connection_open(struct connection_host *host, int input, int output,
                     const struct entrance *entrance) {
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){.session_host = {start_job, send_response, true},
                                      .host = host,
                                      .link.data = connection,
                                      .stream_count = input == output ? 1 : 2};
    connection->session = session_create(host->service, &connection->session_host);
    framer_init(&connection->framer);
    g_queue_push_tail_link(&host->connections, &connection->link);
    for (size_t i = 0; i < connection->stream_count; i++) {
        uv_pipe_init(host->loop, &connection->streams[i], false);
        connection->streams[i].data = connection;
        connection->is_client_gone |=
            uv_pipe_open(&connection->streams[i], i ? output : input) != 0;
    }
    if (!entrance)
        admit(connection);
    int size = KERNEL_BUFFER_SIZE;
    if (entrance)
        start_visit(connection, input, entrance);
    else if (uv_send_buffer_size((uv_handle_t *)output_of(connection), &size) != 0)
        fcntl(output, F_SETPIPE_SZ, KERNEL_BUFFER_SIZE);
    advance(connection);
}
