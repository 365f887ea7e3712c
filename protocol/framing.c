#include "protocol/framing.h"

#include <stdio.h>

enum {
    MAX_IDLE_BUFFER_SIZE = 256 << 10
};

static const char byte_order_mark[] = "\xef\xbb\xbf";
static const char header_start[] = "Content-";
static const char length_header[] = "Content-Length:";

void framer_init(struct framer *framer) {
    *framer = (struct framer){.buffer = g_string_new(NULL)};
}

void framer_deinit(struct framer *framer) {
    g_string_free(framer->buffer, true);
}

void framer_feed(struct framer *framer, const char *data, size_t size) {
    g_string_erase(framer->buffer, 0, (gssize)framer->start);
    framer->start = 0;
    g_string_append_len(framer->buffer, data, (gssize)size);
    framer->is_at_end = size == 0;
}

static const char *rest(const struct framer *framer) {
    return framer->buffer->str + framer->start;
}

static size_t rest_size(const struct framer *framer) {
    return framer->buffer->len - framer->start;
}

static void consume(struct framer *framer, size_t size) {
    framer->start += size;
    framer->searched = 0;
}

static void skip_blanks(struct framer *framer) {
    for (;;) {
        if (g_ascii_isspace(*rest(framer)))
            consume(framer, 1);
        else if (strncmp(rest(framer), byte_order_mark, strlen(byte_order_mark)) == 0)
            consume(framer, strlen(byte_order_mark));
        else
            return;
    }
}

static bool may_become(const struct framer *framer, const char *word) {
    return g_ascii_strncasecmp(rest(framer), word, MIN(rest_size(framer), strlen(word))) == 0;
}

static void choose_framing(struct framer *framer) {
    bool is_header = may_become(framer, header_start);
    if (is_header && rest_size(framer) >= strlen(header_start))
        framer->framing = FRAMING_HEADERS;
    else if (framer->is_at_end || (!is_header && !may_become(framer, byte_order_mark)))
        framer->framing = FRAMING_LINES;
}

static enum framer_outcome too_large(struct error *error) {
    error_format(error, ERROR_LIMIT, "the message is past the limit of %d MiB",
                 MAX_MESSAGE_SIZE >> 20);
    return FRAMER_ERROR;
}

static enum framer_outcome next_line(struct framer *framer, struct bytes *message,
                                     struct error *error) {
    const char *end =
        memchr(rest(framer) + framer->searched, '\n', rest_size(framer) - framer->searched);
    framer->searched = end ? (size_t)(end - rest(framer)) : rest_size(framer);
    if (framer->searched > MAX_MESSAGE_SIZE) {
        framer->is_skipping_line = true;
        return too_large(error);
    }
    if (!end && !framer->is_at_end)
        return FRAMER_NEEDS_MORE;
    *message = (struct bytes){(const uint8_t *)rest(framer), framer->searched};
    consume(framer, message->size);
    return FRAMER_MESSAGE;
}

static void skip_line(struct framer *framer) {
    const char *end = memchr(rest(framer), '\n', rest_size(framer));
    consume(framer, end ? (size_t)(end - rest(framer)) : rest_size(framer));
    framer->is_skipping_line = !end;
}

/* Returns the size of the headers with their blank line, or 0 if that has not come yet. */
static size_t read_headers(const struct framer *framer, bool *has_length, guint64 *length) {
    const char *limit = rest(framer) + MIN(rest_size(framer), MAX_HEADERS_SIZE);
    for (const char *line = rest(framer), *end; (end = memchr(line, '\n', limit - line));
         line = end + 1) {
        g_autofree char *header = g_strstrip(g_strndup(line, end - line));
        if (!*header)
            return end + 1 - rest(framer);
        if (g_ascii_strncasecmp(header, length_header, strlen(length_header)) == 0)
            *has_length = g_ascii_string_to_unsigned(g_strchug(header + strlen(length_header)), 10,
                                                     0, G_MAXUINT64, length, NULL);
    }
    return 0;
}

static enum framer_outcome next_body(struct framer *framer, struct bytes *message,
                                     struct error *error) {
    bool has_length = false;
    guint64 length = 0;
    size_t headers_size = read_headers(framer, &has_length, &length);
    bool is_malformed = headers_size ? !has_length : rest_size(framer) >= MAX_HEADERS_SIZE;
    if (headers_size && has_length &&
        length <= MIN(MAX_MESSAGE_SIZE, rest_size(framer) - headers_size)) {
        *message = (struct bytes){(const uint8_t *)rest(framer) + headers_size, length};
        consume(framer, headers_size + length);
        return FRAMER_MESSAGE;
    }
    if (!is_malformed && length <= MAX_MESSAGE_SIZE && !framer->is_at_end)
        return FRAMER_NEEDS_MORE;
    framer->is_broken = true;
    if (length > MAX_MESSAGE_SIZE)
        return too_large(error);
    if (is_malformed && !headers_size) {
        error_format(error, ERROR_LIMIT, "the headers are past the limit of %d KiB",
                     MAX_HEADERS_SIZE >> 10);
        return FRAMER_ERROR;
    }
    error_format(error, ERROR_PARSE, "%s",
                 is_malformed
                     ? "expected a Content-Length header with a number, then a blank line"
                     : "the input ended in the middle of a message; check its Content-Length");
    return FRAMER_ERROR;
}

/* Or a connection would hold the memory of its largest message for as long as it lasts. */
static void shrink_if_empty(struct framer *framer) {
    if (rest_size(framer) > 0 || framer->buffer->allocated_len <= MAX_IDLE_BUFFER_SIZE)
        return;
    g_string_free(framer->buffer, true);
    framer->buffer = g_string_new(NULL);
    framer->start = 0;
}

enum framer_outcome framer_next(struct framer *framer, struct bytes *message, struct error *error) {
    if (framer->is_skipping_line)
        skip_line(framer);
    skip_blanks(framer);
    shrink_if_empty(framer);
    if (framer->is_broken || rest_size(framer) == 0)
        return FRAMER_NEEDS_MORE;
    if (framer->framing == FRAMING_UNKNOWN)
        choose_framing(framer);
    if (framer->framing == FRAMING_UNKNOWN)
        return FRAMER_NEEDS_MORE;
    return (framer->framing == FRAMING_LINES ? next_line : next_body)(framer, message, error);
}

void framer_wrap(const struct framer *framer, size_t size, char prefix[FRAME_PREFIX_SIZE],
                 const char **suffix) {
    bool has_headers = framer->framing == FRAMING_HEADERS;
    prefix[0] = '\0';
    if (has_headers)
        snprintf(prefix, FRAME_PREFIX_SIZE, "%s %zu\r\n\r\n", length_header, size);
    *suffix = has_headers ? "" : "\n";
}
