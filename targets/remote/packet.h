/* The packets of the GDB remote serial protocol. Bytes in, bytes out; no I/O. */
#pragma once

#include "support/cursor.h"

#include <glib.h>

enum {
    MAX_PACKET_SIZE = 1 << 20 /* Before decoding, and after. */
};

enum packet_kind {
    PACKET_INCOMPLETE,
    PACKET_REPLY,
    PACKET_NOTIFICATION,
    PACKET_REJECTION, /* The stub wants our last packet again. */
    PACKET_BAD_CHECKSUM,
    PACKET_MALFORMED,
    PACKET_OVERSIZED,
};

/* `text` must hold none of "$#}*". */
void packet_append(GString *out, const char *text);

/* Takes the first packet off `input`, with any noise before it. Sets `body` to the contents of a
 * reply or a notification, with runs and escapes undone. */
enum packet_kind packet_take(struct bytes *input, GString *body);

bool packet_is_console_output(const GString *body);

/* Decodes `size` bytes from twice as many hex digits, which must be there. False for any other
 * character. */
bool hex_decode(const char *text, size_t size, uint8_t *out);

/* Where the value of "name:value;" starts in a list of such fields, or NULL. */
const char *packet_field(const char *fields, const char *name);

/* Reads "pPID.TID" or "TID". Returns the thread's id, or 0; sets `pid` only if there is one. */
int packet_thread_id(const char *text, int *pid);
