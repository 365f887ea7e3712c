/* One stack's frames as aligned lines. For stack_text.c. */
#pragma once

#include "cli/page.h"
#include "protocol/json.h"

/* The parts of a frame's line. */
struct frame_text;

struct frame_text *frame_text_create(const cJSON *frame, bool is_coloured);
void frame_text_destroy(void *frame);

/* `list` is of struct frame_text. Equal frames must be one object, for recursion to be folded. */
void page_print_frames(struct page *page, const GPtrArray *list);
