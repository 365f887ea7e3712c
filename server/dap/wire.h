/* The messages that go to the editor. They are gathered, and written together. */
#pragma once

#include "protocol/json.h"
#include "support/error.h"

struct wire {
    GString *unsent;
    int last_seq;
};

/* In each, `body` is an object's members, with no braces around them. */
void wire_respond(struct wire *wire, const cJSON *request, const char *body);
void wire_event(struct wire *wire, const char *event, const char *body);

/* Only for a body with no text from outside. */
__attribute__((format(printf, 3, 4))) void wire_event_printf(struct wire *wire, const char *event,
                                                             const char *format, ...);

/* `shows_user` asks for a pop-up. */
void wire_refuse(struct wire *wire, const cJSON *request, const struct error *error,
                 bool shows_user);

void wire_output(struct wire *wire, const char *category, const char *text);

/* A line of the adapter's own, for the editor's console. */
__attribute__((format(printf, 2, 3))) void wire_tell(struct wire *wire, const char *format, ...);

/* Writes to standard output. False if the editor has gone. */
bool wire_flush(struct wire *wire);
