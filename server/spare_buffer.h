/* The memory of one large reply, kept for the next. malloc would map fresh pages for each, and to
 * fault those in costs about as much as to write the reply. Thread-safe. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdbool.h>

/* Set `lock`, and zero the rest. */
struct spare_buffer {
    pthread_mutex_t lock;
    GString *text; /* Or NULL. */
    bool is_fresh;
};

void spare_buffer_deinit(struct spare_buffer *spare);

/* Takes over `text`, and either keeps or frees it. */
void spare_buffer_offer(struct spare_buffer *spare, GString *text);

/* Makes room in `text` for `size` more bytes, in the spare memory if that suits. */
void spare_buffer_reserve(struct spare_buffer *spare, GString *text, size_t size);

/* Frees the memory, unless it has come since the last call. True if it is still kept. */
bool spare_buffer_age(struct spare_buffer *spare);
