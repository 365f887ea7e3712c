/* What one stub can do. Not thread-safe. */
#pragma once

#include "targets/remote/link.h"

enum read_dialect {
    READ_HEX,
    READ_BINARY,          /* lldb-server's. */
    READ_BINARY_PREFIXED, /* gdbserver's, with a "b" first. */
};

struct stub {
    struct link link;
    char **features;   /* From qSupported. */
    size_t chunk_size; /* The most bytes to ask for at once. More can crash a stub. */
    enum read_dialect dialect;
    bool is_lldb; /* It numbers signals as Linux does, and has requests of its own. */
    bool is_multiprocess;
    bool runs_non_stop;
    bool can_interrupt;
    bool lacks_threads;
    int pid;
};

/* The first exchange, on an open link. */
bool stub_greet(struct stub *stub);
void stub_deinit(struct stub *stub);

/* Whether the stub listed "FEATURE+". */
bool stub_offers(const struct stub *stub, const char *feature);

struct thread_id {
    char text[24];
};

struct thread_id stub_thread_id(const struct stub *stub, int tid);
