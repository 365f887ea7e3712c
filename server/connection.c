#include "server/connection.h"

#include "server/channel.h"
#include "server/descriptors.h"
#include "server/session.h"
#include "support/container.h"

enum {
    MAX_CONNECTIONS = 1024,
    /* Past any of these three, a client is not read from. */
    MAX_OPEN_JOBS = 64,
    MAX_OPEN_SIZE = 2 * MAX_MESSAGE_SIZE,
    MAX_UNSENT_SIZE = 4 << 20,
    /* Past this, even the requests that have been read are held back. */
    MAX_BACKLOG_SIZE = 64 << 20,
    HANG_UP_CHECK_MS = 200,
};

struct connection {
    struct session_host session_host;
    struct channel channel;
    struct connection_host *host;
    GList link;
    struct session *session;
    const struct entrance *entrance; /* These two are for TCP. */
    struct visitor *visitor;         /* Until the token has come. */
    size_t running_count;
    GQueue held_jobs;
    bool is_admitted;
    bool is_closing;
};

static void advance(struct connection *connection);

static void send_response(struct session_host *host, GString *text) {
    channel_send(&((struct connection *)host)->channel, text);
}

static bool permit_request(struct session_host *host, const struct request *request,
                           struct error *error) {
    const struct entrance *entrance = ((struct connection *)host)->entrance;
    return !entrance || entrance_permits(entrance, request, error);
}

static void run_job(void *connection, void *job) {
    (void)connection;
    job_run(job);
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
    workers_start(connection->host->workers, run_job, finish_job, connection, job);
}

/* A short request can have a huge reply, and a batch can ask for a thousand at once. */
static void start_held_jobs(struct connection *connection) {
    struct channel *channel = &connection->channel;
    while (connection->held_jobs.head &&
           (channel->is_client_gone || (connection->running_count < MAX_OPEN_JOBS &&
                                        channel_unsent_size(channel) < MAX_BACKLOG_SIZE)))
        hand_to_workers(connection, g_queue_pop_head(&connection->held_jobs));
}

static void start_job(struct session_host *host, struct job *job) {
    struct connection *connection = (struct connection *)host;
    if (job_is_waiting(job)) {
        waiting_room_enter(connection->host->waiting_room, job, finish_wait, connection);
    } else if (job->kind == JOB_CLOSING) {
        hand_to_workers(connection, job); /* No pause may wait for other jobs to end. */
    } else {
        g_queue_push_tail(&connection->held_jobs, job);
        start_held_jobs(connection);
    }
}

static bool has_room(struct connection *connection) {
    size_t busy_count = session_busy_count(connection->session);
    return !connection->channel.is_client_gone && busy_count < MAX_OPEN_JOBS &&
           (busy_count == 0 || session_open_size(connection->session) < MAX_OPEN_SIZE) &&
           channel_unsent_size(&connection->channel) < MAX_UNSENT_SIZE;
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

/* The connection ends once the client has been told why. */
static void turn_away(struct connection *connection, const struct error *why) {
    if (channel_end_input(&connection->channel))
        session_refuse(connection->session, why);
}

static void evict_visitor(void *context, const struct error *why) {
    struct connection *connection = context;
    turn_away(connection, why);
    channel_end_output(&connection->channel);
    connection_abort(connection);
}

static void take_greeting(struct connection *connection) {
    struct channel *channel = &connection->channel;
    struct bytes text;
    struct error error;
    enum framer_outcome outcome = channel_next(channel, &text, &error);
    GString *refusal;
    if (outcome == FRAMER_ERROR) {
        session_refuse(connection->session, &error);
        channel_end_input(channel);
    } else if (outcome == FRAMER_NEEDS_MORE) {
        if (!gate_check_size(channel->received_size, &error))
            turn_away(connection, &error);
    } else if ((refusal = gate_refusal(connection->entrance->gate, text))) {
        channel_send(channel, refusal);
        channel_end_input(channel);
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
        enum framer_outcome outcome = channel_next(&connection->channel, &text, &error);
        if (outcome == FRAMER_NEEDS_MORE)
            return true;
        if (outcome == FRAMER_MESSAGE)
            session_receive(connection->session, text);
        else
            session_refuse(connection->session, &error);
    }
    return false;
}

/* Reading is what tells that a client has gone, and its pauses must not outlast it. */
static void check_for_hang_ups(uv_timer_t *timer) {
    struct connection_host *host = timer->data;
    bool has_unheard = false;
    for (GList *item = host->connections.head; item; item = item->next) {
        struct connection *connection = item->data;
        struct channel *channel = &connection->channel;
        if (channel->is_reading || channel->is_client_gone || connection->is_closing)
            continue;
        has_unheard = true;
        if (channel_has_hung_up(channel))
            connection_abort(connection);
    }
    if (!has_unheard)
        uv_timer_stop(timer);
}

static void set_reading(struct connection *connection, bool should_read) {
    channel_set_reading(&connection->channel, should_read);
    uv_timer_t *check = &connection->host->hang_up_check;
    if (!should_read && !uv_is_active((uv_handle_t *)check))
        uv_timer_start(check, check_for_hang_ups, HANG_UP_CHECK_MS, HANG_UP_CHECK_MS);
}

/* Called after every event, to do whatever has become possible. */
static void advance(struct connection *connection) {
    if (connection->is_closing)
        return;
    struct channel *channel = &connection->channel;
    tidier_note_use(connection->host->tidier);
    bool is_drained = take_messages(connection);
    bool has_ended = is_drained && channel_has_input_ended(channel);
    set_reading(connection, is_drained && !has_ended);
    bool is_over = has_ended || channel->is_client_gone;
    if (is_over)
        session_close(connection->session, channel->is_client_gone);
    start_held_jobs(connection);
    if (!is_over || session_job_count(connection->session) > 0)
        return;
    channel_end_output(channel);
    if (channel->write_count > 0 && !channel->is_client_gone)
        return;
    connection->is_closing = true;
    g_clear_pointer(&connection->visitor, visitor_destroy);
    channel_close(channel);
}

void connection_abort(struct connection *connection) {
    connection->channel.is_client_gone = true;
    advance(connection);
}

static void on_event(struct channel *channel) {
    advance(CONTAINER_OF(channel, struct connection, channel));
}

static void on_closed(struct channel *channel) {
    struct connection *connection = CONTAINER_OF(channel, struct connection, channel);
    struct connection_host *host = connection->host;
    g_queue_unlink(&host->connections, &connection->link);
    host->admitted_count -= connection->is_admitted;
    session_destroy(connection->session);
    g_free(connection);
    host->on_closed(host);
}

static struct connection *connection_create(struct connection_host *host) {
    struct connection *connection = g_new(struct connection, 1);
    *connection = (struct connection){{start_job, send_response, true, permit_request},
                                      {on_event, on_closed, &host->service->spare},
                                      host,
                                      .link.data = connection};
    connection->session = session_create(host->service, &connection->session_host);
    g_queue_push_tail_link(&host->connections, &connection->link);
    return connection;
}

void connection_open(struct connection_host *host, int input, int output) {
    struct connection *connection = connection_create(host);
    channel_open(&connection->channel, host->loop, input, output);
    admit(connection);
    advance(connection);
}

void connection_open_tcp(struct connection_host *host, int socket,
                         const struct entrance *entrance) {
    struct connection *connection = connection_create(host);
    channel_open_tcp(&connection->channel, host->loop, socket, entrance->identity);
    connection->entrance = entrance;
    connection->visitor =
        visitor_create(entrance->gate, host->loop, socket, evict_visitor, connection);
    advance(connection);
}
