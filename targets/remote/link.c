#include "targets/remote/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

enum {
    READ_SIZE = 256 << 10,
    MAX_RETRIES = 3,
    MAX_EVENTS = 16,
    MAX_FLIGHT_LENGTH = 1 << 20,
    LAST_WORDS_PATIENCE_US = 1000000,
};

struct request {
    char *text;
    reply_handler *handler;
    void *context;
    uint64_t argument;
};

static void request_deinit(void *request) {
    g_free(((struct request *)request)->text);
}

static GArray *queue_create(void) {
    GArray *queue = g_array_new(false, false, sizeof(struct request));
    g_array_set_clear_func(queue, request_deinit);
    return queue;
}

void link_init(struct link *link, const char *address, int64_t patience_us,
               _Atomic uint64_t *round_trips) {
    *link = (struct link){.transport.socket = -1,
                          .address = g_strndup(address, 200),
                          .patience_us = patience_us,
                          .round_trips = round_trips,
                          .queue = queue_create(),
                          .output = g_string_new(NULL),
                          .input = g_string_new(NULL),
                          .body = g_string_new(NULL),
                          .last_packet = g_string_new(NULL)};
}

void link_deinit(struct link *link) {
    transport_deinit(&link->transport);
    g_free(link->address);
    g_queue_clear_full(&link->events, g_free);
    g_array_unref(link->queue);
    g_string_free(link->output, true);
    g_string_free(link->input, true);
    g_string_free(link->body, true);
    g_string_free(link->last_packet, true);
}

bool link_fail(struct link *link, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (!link->has_failed)
        error_format(&link->error, ERROR_REMOTE, "the stub at %s %s", link->address, cause);
    link->has_failed = true;
    return false;
}

bool link_check(const struct link *link, struct error *error) {
    if (link->has_failed)
        *error = link->error;
    return !link->has_failed;
}

void link_ask(struct link *link, reply_handler *handler, void *context, uint64_t argument,
              const char *format, ...) {
    if (link->queue->len == MAX_FLIGHT_LENGTH)
        link_fail(link, "would need more than %d requests at once", MAX_FLIGHT_LENGTH);
    if (link->has_failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    struct request request = {g_strdup_vprintf(format, arguments), handler, context, argument};
    va_end(arguments);
    g_array_append_val(link->queue, request);
}

void link_keep_reply(void *context, uint64_t argument, const GString *reply) {
    (void)argument;
    g_string_append_len(g_string_truncate(context, 0), reply->str, (gssize)reply->len);
}

/* If the stub has gone, the read will say so, after whatever it said last. */
static void write_some(struct link *link) {
    GString *output = link->output;
    ssize_t count =
        output->len ? send(link->transport.socket, output->str, output->len, MSG_NOSIGNAL) : 0;
    if (count >= 0 || (errno != EAGAIN && errno != EINTR))
        g_string_erase(output, 0, count);
}

/* Writes while it reads, as a long flight can fill the buffers both ways. False at the deadline. */
static bool exchange(struct link *link, int64_t deadline) {
    write_some(link);
    int socket = link->transport.socket;
    /* vgdb holds each reply back until the one before it is acknowledged. */
    setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    if (!transport_wait(&link->transport, link->output->len ? POLLIN | POLLOUT : POLLIN, deadline))
        return false;
    GString *input = g_string_erase(link->input, 0, (gssize)link->taken_size);
    link->taken_size = 0;
    size_t size = input->len;
    ssize_t count =
        recv(socket, g_string_set_size(input, size + READ_SIZE)->str + size, READ_SIZE, 0);
    int failure = count < 0 ? errno : 0;
    g_string_truncate(input, size + MAX(count, 0));
    if (count == 0 || failure == ECONNRESET)
        return link_fail(link, "closed the connection");
    return !failure || failure == EAGAIN || failure == EINTR ||
           link_fail(link, "can no longer be reached: %s", g_strerror(failure));
}

static void add_event(struct link *link, const char *text) {
    if (link->events.length == MAX_EVENTS)
        link_fail(link, "keeps sending packets that were not asked for");
    else
        g_queue_push_tail(&link->events, g_strdup(text));
}

static void retry(struct link *link, const char *packet, const char *fault) {
    if (link->is_pipelined || ++link->retry_count > MAX_RETRIES)
        link_fail(link, "%s", fault);
    else
        g_string_append(link->output, packet);
}

/* True if the reply in `body` is for the caller. */
static bool accept_reply(struct link *link) {
    if (!link->is_pipelined && link->output->len < MAX_PACKET_SIZE) /* It may never read. */
        g_string_append_c(link->output, '+');
    link->retry_count = 0;
    if (packet_is_console_output(link->body))
        return false;
    if (link->owed_count == 0)
        return true;
    link->owed_count--;
    return strcmp(link->body->str, "OK") != 0 &&
           link_fail(link, "answered \"%.40s\" where \"OK\" was due", link->body->str);
}

/* Sets `body` to the next reply among the bytes that have come, if there is one. */
static bool take_reply(struct link *link) {
    while (!link->has_failed) {
        struct bytes rest = {(uint8_t *)link->input->str + link->taken_size,
                             link->input->len - link->taken_size};
        enum packet_kind kind = packet_take(&rest, link->body);
        link->taken_size = link->input->len - rest.size;
        switch (kind) {
        case PACKET_INCOMPLETE:
            return false;
        case PACKET_REPLY:
            if (accept_reply(link))
                return true;
            break;
        case PACKET_NOTIFICATION:
            if (g_str_has_prefix(link->body->str, "Stop:"))
                add_event(link, link->body->str + strlen("Stop:"));
            break;
        case PACKET_REJECTION:
            retry(link, link->last_packet->str, "rejects our packets; is it a GDB stub?");
            break;
        case PACKET_BAD_CHECKSUM:
            retry(link, "-", "sent a packet with a wrong checksum");
            break;
        case PACKET_MALFORMED:
            return link_fail(link, "sent a packet with a broken run or escape");
        case PACKET_OVERSIZED:
            return link_fail(link, "sent a packet past the limit of %d bytes", MAX_PACKET_SIZE);
        }
    }
    return false;
}

static void put_packet(struct link *link, const char *text) {
    packet_append(g_string_truncate(link->last_packet, 0), text);
    g_string_append(link->output, link->last_packet->str);
}

/* Noise and console output do not put the deadline off. */
static bool await_reply(struct link *link, const struct request *request) {
    int64_t deadline = g_get_monotonic_time() + link->patience_us;
    while (!take_reply(link)) {
        if (link->has_failed || g_get_monotonic_time() > deadline || !exchange(link, deadline))
            return link_fail(link,
                             "did not answer \"%.40s\" within %g s; it must be a GDB stub with no "
                             "other client",
                             request->text, (double)link->patience_us / G_USEC_PER_SEC);
    }
    return true;
}

static void fly(struct link *link, const struct request *requests, size_t count) {
    (*link->round_trips)++;
    for (size_t i = 0; i < count; i++)
        put_packet(link, requests[i].text);
    for (size_t i = 0; i < count && await_reply(link, &requests[i]); i++) {
        if (requests[i].handler)
            requests[i].handler(requests[i].context, requests[i].argument, link->body);
    }
}

bool link_flush(struct link *link) {
    while (link->queue->len > 0) {
        g_autoptr(GArray) flight = link->queue;
        link->queue = queue_create();
        size_t step = link->is_pipelined ? flight->len : 1;
        for (size_t i = 0; i < flight->len && !link->has_failed; i += step)
            fly(link, &g_array_index(flight, struct request, i), step);
    }
    /* What came behind the last reply will not make the socket readable again. */
    while (take_reply(link))
        add_event(link, link->body->str);
    if (!link->has_failed)
        write_some(link);
    return !link->has_failed;
}

/* The stub still wants its "OK" acknowledged, and nothing else may come first. */
void link_start_pipelining(struct link *link) {
    put_packet(link, "QStartNoAckMode");
    g_string_append_c(link->output, '+');
    link->owed_count++;
    link->is_pipelined = true;
}

void link_tell(struct link *link, const char *text, bool is_answered_ok) {
    if (link->has_failed)
        return;
    put_packet(link, text);
    link->owed_count += is_answered_ok;
    write_some(link);
}

void link_interrupt(struct link *link) {
    (*link->round_trips)++;
    g_string_append_c(link->output, '\3');
}

bool link_listen(struct link *link, int64_t deadline) {
    for (bool has_time = true; !link->has_failed;) {
        while (take_reply(link))
            add_event(link, link->body->str);
        if (link->events.length > 0 || !has_time || link->has_failed || !exchange(link, deadline))
            break;
        has_time = g_get_monotonic_time() < deadline;
    }
    if (!link->has_failed)
        write_some(link);
    return link->events.length > 0;
}

void link_hang_up(struct link *link, const char *last_words) {
    if (last_words) {
        /* The stub may be waiting for an acknowledgement, and will want one for its answer. */
        g_string_assign(link->output, "+");
        put_packet(link, last_words);
        g_string_append_c(link->output, '+');
        write_some(link);
    }
    int64_t patience = last_words ? MIN(link->patience_us, LAST_WORDS_PATIENCE_US) : 0;
    transport_hang_up(&link->transport, g_get_monotonic_time() + patience);
    link_fail(link, "has been detached from");
}
