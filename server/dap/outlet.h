/* Forwards one output stream of a launched program to the editor. */
#pragma once

#include "server/dap/wire.h"

struct outlet {
    const char *category;
    int descriptor;  /* -1 once the stream has ended. */
    char partial[3]; /* The start of a character whose end has yet to come. */
    size_t partial_size;
};

/* Forwards one read's worth. The descriptor must be readable. */
void outlet_forward(struct outlet *outlet, struct wire *wire);

/* Forwards what the program has written by now. */
void outlet_drain(struct outlet *outlet, struct wire *wire);
