/* Text for people, with colour if it is wanted. Nothing from a target can act on the terminal. */
#pragma once

#include <glib.h>
#include <stdbool.h>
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

bool wants_colour(int descriptor);

void page_end_line(struct page *page);
void page_flush(struct page *page);

/* Whatever the arguments hold, they are written as plain text. */
__attribute__((format(printf, 3, 4))) void page_print(struct page *page, enum style style,
                                                      const char *format, ...);

/* For text that has been through `terminal_text`. */
void page_append(struct page *page, enum style style, const char *safe_text);
