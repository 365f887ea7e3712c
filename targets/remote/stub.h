/* What one stub can do, and the documents that it serves. Not thread-safe. */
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

/* One qXfer object. Zero-initialize. */
struct document {
    struct stub *stub;
    char *name;
    GString *text;
    bool is_whole; /* False if the stub does not have it. */
    bool is_over;
    size_t asked_count;
    size_t open_count;
};

/* Queues the reading of a document, in place of what it held. It is there after the next flush. It
 * takes one flight if it is no longer than `likely_size`, or than it was last time. */
void document_ask(struct document *document, struct stub *stub, const char *object,
                  const char *annex, size_t likely_size);
void document_deinit(struct document *document);

/* Called for each element. `text` is NULL at its start. At its end it is the element's last run of
 * text, and `attributes` is NULL. */
typedef void element_visitor(void *context, const char *name, const char **attributes,
                             const char *text);

/* Reads a document as XML. Fails the link if it is not. */
bool document_parse(const struct document *document, element_visitor *visit, void *context);

/* NULL if it is absent. */
const char *attribute_text(const char **attributes, const char *name);
uint64_t attribute_number(const char **attributes, const char *name, uint64_t otherwise);

/* The bytes that the stub wrote, for a name that need not be UTF-8. Free them with g_free. */
char *attribute_bytes(const char **attributes, const char *name);
