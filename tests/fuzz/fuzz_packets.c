/* What a stub sends. */
#include "fuzz.h"
#include "targets/remote/packet.h"
#include "targets/remote/stop_reply.h"

static void read_body(const GString *body) {
    int pid;
    g_assert(body->len <= MAX_PACKET_SIZE);
    packet_is_console_output(body);
    packet_thread_id(body->str, &pid);
    stop_reply_parse(body->str);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GString) body = g_string_new_len((const char *)data, (gssize)size);
    read_body(body); /* Few changes to a packet keep its checksum right. */
    struct bytes input = {data, size};
    for (;;) {
        size_t size_before = input.size;
        enum packet_kind kind = packet_take(&input, body);
        if (kind == PACKET_INCOMPLETE || kind == PACKET_OVERSIZED)
            return 0;
        g_assert(input.size < size_before);
        if (kind == PACKET_REPLY || kind == PACKET_NOTIFICATION)
            read_body(body);
    }
}
