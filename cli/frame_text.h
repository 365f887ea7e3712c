/* One stack's frames as aligned lines. For stack_text.c. */
#pragma once

#include "protocol/json.h"

#include <stdio.h>

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FUNCTION,
    STYLE_SOURCE,
    STYLE_FAINT,
    STYLE_WARNING,
};

struct page {
    GString *text;
    bool is_coloured;
    FILE *out; /* Where `page_flush` sends the text. */
};

void page_flush(struct page *page);

/* Whatever the arguments hold, they are written as plain text. */
__attribute__((format(printf, 3, 4))) void page_print(struct page *page, enum style style,
                                                      const char *format, ...);

/* The parts of a frame's line. */
struct frame_text;

struct frame_text *frame_text_create(const cJSON *frame, bool is_coloured);
void frame_text_destroy(void *frame);

/* `list` is of struct frame_text. Equal frames must be one object, for recursion to be folded. */
void page_print_frames(struct page *page, const GPtrArray *list);
