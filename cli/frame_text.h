/* One stack's frames as aligned lines. For stack_text.c. */
#pragma once

#include "protocol/json.h"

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
};

/* Whatever the arguments hold, they are written as plain text. */
__attribute__((format(printf, 3, 4))) void page_print(struct page *page, enum style style,
                                                      const char *format, ...);

/* `frames` is a thread's list from the JSON. */
void page_print_frames(struct page *page, const cJSON *frames);
