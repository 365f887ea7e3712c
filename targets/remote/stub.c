#include "targets/remote/stub.h"

#include <inttypes.h>

enum {
    DEFAULT_PACKET_SIZE = 400,
    MIN_PACKET_SIZE = 64,
    MAX_CHUNK_SIZE = 64 << 10,
    PACKET_OVERHEAD = 32,
    QEMU_PACKET_SIZE = 0x1000,
};

bool stub_offers(const struct stub *stub, const char *feature) {
    g_autofree char *offer = g_strconcat(feature, "+", NULL);
    return stub->features && g_strv_contains((const char *const *)stub->features, offer);
}

static uint64_t packet_size_of(const struct stub *stub) {
    for (char **feature = stub->features; *feature; feature++) {
        if (g_str_has_prefix(*feature, "PacketSize="))
            return g_ascii_strtoull(strchr(*feature, '=') + 1, NULL, 16);
    }
    return DEFAULT_PACKET_SIZE;
}

bool stub_greet(struct stub *stub) {
    g_autoptr(GString) reply = g_string_new(NULL);
    /* Without exec-events, an exec looks like a SIGTRAP. Without xmlRegisters, gdbserver describes
     * no x86 registers. */
    link_ask(&stub->link, link_keep_reply, reply, 0,
             "qSupported:multiprocess+;exec-events+;xmlRegisters=i386;binary-upload+");
    if (!link_flush(&stub->link))
        return false;
    stub->features = g_strsplit(reply->str, ";", 256);
    uint64_t packet_size = packet_size_of(stub);
    if (packet_size < MIN_PACKET_SIZE)
        return link_fail(&stub->link, "takes packets of only %" PRIu64 " bytes", packet_size);
    /* Hex and escapes can each double a reply. */
    stub->chunk_size = MIN((packet_size - PACKET_OVERHEAD) / 2, MAX_CHUNK_SIZE);
    stub->is_lldb = stub_offers(stub, "qEcho");
    stub->is_multiprocess = stub_offers(stub, "multiprocess");
    stub->dialect = stub_offers(stub, "binary-upload") ? READ_BINARY_PREFIXED
                    : stub->is_lldb                    ? READ_BINARY
                                                       : READ_HEX;
    /* Stubs do not say who they are. These features tell gdbserver, lldb-server and vgdb from
     * qemu-user and from firmware, which may lose bytes that come while it is busy. */
    bool is_hosted = stub_offers(stub, "QPassSignals");
    if (is_hosted && stub_offers(stub, "QStartNoAckMode"))
        link_start_pipelining(&stub->link);
    stub->runs_non_stop = stub->link.is_pipelined && !stub->is_lldb &&
                          stub_offers(stub, "QNonStop") && stub_offers(stub, "QProgramSignals");
    stub->can_interrupt = is_hosted || !stub->is_multiprocess || packet_size != QEMU_PACKET_SIZE;
    return true;
}

void stub_deinit(struct stub *stub) {
    g_strfreev(stub->features);
    link_deinit(&stub->link);
}

struct thread_id stub_thread_id(const struct stub *stub, int tid) {
    struct thread_id id;
    if (stub->is_multiprocess)
        g_snprintf(id.text, sizeof id.text, "p%x.%x", stub->pid, tid);
    else
        g_snprintf(id.text, sizeof id.text, "%x", tid);
    return id;
}
