#include "targets/remote/packet.h"

enum {
    ESCAPE = '}',
    ESCAPE_MASK = 0x20,
    RUN = '*',
    RUN_BIAS = 29,
    CHECKSUM_DIGITS = 2,
};

static uint8_t checksum(struct bytes bytes) {
    uint8_t sum = 0;
    for (size_t i = 0; i < bytes.size; i++)
        sum += bytes.data[i];
    return sum;
}

void packet_append(GString *out, const char *text) {
    g_string_append_printf(out, "$%s#%02x", text,
                           checksum((struct bytes){(const uint8_t *)text, strlen(text)}));
}

static enum packet_kind expand_runs(struct bytes raw, GString *body) {
    g_string_truncate(body, 0);
    while (raw.size > 0) {
        const uint8_t *run = memchr(raw.data, RUN, raw.size);
        size_t plain_size = run ? (size_t)(run - raw.data) : raw.size;
        g_string_append_len(body, (const char *)raw.data, (gssize)plain_size);
        if (!run)
            break;
        if (body->len == 0 || plain_size + 1 == raw.size || run[1] < RUN_BIAS)
            return PACKET_MALFORMED;
        size_t start = body->len;
        g_string_set_size(body, start + run[1] - RUN_BIAS);
        memset(body->str + start, body->str[start - 1], body->len - start);
        if (body->len > MAX_PACKET_SIZE)
            return PACKET_OVERSIZED;
        raw = bytes_from(raw, plain_size + 2);
    }
    return PACKET_REPLY;
}

static bool undo_escapes(GString *body) {
    const char *first = memchr(body->str, ESCAPE, body->len);
    size_t size = first ? (size_t)(first - body->str) : body->len;
    for (size_t i = size; i < body->len; i++) {
        bool is_escape = body->str[i] == ESCAPE;
        if (is_escape && ++i == body->len)
            return false;
        body->str[size++] = (char)(body->str[i] ^ (is_escape ? ESCAPE_MASK : 0));
    }
    g_string_truncate(body, size);
    return true;
}

enum packet_kind packet_take(struct bytes *input, GString *body) {
    while (input->size > 0 && input->data[0] != '$' && input->data[0] != '%') {
        bool is_rejection = input->data[0] == '-';
        *input = bytes_from(*input, 1);
        if (is_rejection)
            return PACKET_REJECTION;
    }
    const uint8_t *end = input->size ? memchr(input->data, '#', input->size) : NULL;
    size_t size = end ? (size_t)(end - input->data) : input->size;
    if (size > MAX_PACKET_SIZE)
        return PACKET_OVERSIZED;
    if (input->size - size <= CHECKSUM_DIGITS)
        return PACKET_INCOMPLETE;
    bool is_notification = input->data[0] == '%';
    struct bytes raw = bytes_slice(*input, 1, size - 1);
    uint8_t sum;
    bool is_sound =
        hex_decode((const char *)input->data + size + 1, 1, &sum) && sum == checksum(raw);
    *input = bytes_from(*input, size + 1 + CHECKSUM_DIGITS);
    if (!is_sound)
        return PACKET_BAD_CHECKSUM;
    enum packet_kind kind = expand_runs(raw, body);
    if (kind != PACKET_REPLY)
        return kind;
    if (!undo_escapes(body))
        return PACKET_MALFORMED;
    return is_notification ? PACKET_NOTIFICATION : PACKET_REPLY;
}

bool packet_is_console_output(const GString *body) {
    return body->str[0] == 'O' && body->len % 2 == 1 &&
           strspn(body->str + 1, "0123456789abcdefABCDEF") == body->len - 1;
}

/* '0' is 0x30, 'A' is 0x41 and 'a' is 0x61. Megabytes go through here, so there is no call. */
static unsigned digit_value(unsigned char digit) {
    return (digit & 0xf) + 9 * (digit >> 6);
}

bool hex_decode(const char *text, size_t size, uint8_t *out) {
    for (size_t i = 0; i < size; i++, text += 2) {
        if (!g_ascii_isxdigit(text[0]) || !g_ascii_isxdigit(text[1]))
            return false;
        out[i] = (uint8_t)(digit_value(text[0]) << 4 | digit_value(text[1]));
    }
    return true;
}

const char *packet_field(const char *fields, const char *name) {
    size_t length = strlen(name);
    for (const char *field = fields; field; field = strchr(field, ';')) {
        field += *field == ';';
        if (strncmp(field, name, length) == 0 && field[length] == ':')
            return field + length + 1;
    }
    return NULL;
}

static int read_id(const char *text, char **end) {
    uint64_t id = g_ascii_strtoull(text, end, 16);
    return id <= INT32_MAX ? (int)id : 0;
}

int packet_thread_id(const char *text, int *pid) {
    char *end;
    if (text[0] != 'p')
        return read_id(text, &end);
    *pid = read_id(text + 1, &end);
    return *end == '.' ? read_id(end + 1, &end) : 0;
}
