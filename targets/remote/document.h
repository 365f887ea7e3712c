/* The objects that a stub serves through qXfer, most of which are XML. */
#pragma once

#include "targets/remote/stub.h"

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
