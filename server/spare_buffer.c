#include "server/spare_buffer.h"

#include "support/scoped.h"

enum {
    MIN_SIZE = 4 << 20, /* malloc reuses smaller blocks well enough. */
    MAX_SIZE = 512 << 20,
    MAX_WASTE_FACTOR = 8, /* Or a small reply would keep a huge one's memory from going. */
};

static void drop(GString *text) {
    if (text)
        g_string_free(text, true);
}

static GString *exchange(struct spare_buffer *spare, GString *text) {
    SCOPED_LOCK(&spare->lock);
    GString *earlier = spare->text;
    spare->text = text;
    spare->is_fresh = true;
    return earlier;
}

void spare_buffer_deinit(struct spare_buffer *spare) {
    drop(spare->text);
}

void spare_buffer_offer(struct spare_buffer *spare, GString *text) {
    bool is_wanted = text->len >= MIN_SIZE && text->allocated_len <= MAX_SIZE;
    drop(is_wanted ? exchange(spare, text) : text);
}

static GString *take(struct spare_buffer *spare, size_t size) {
    SCOPED_LOCK(&spare->lock);
    bool suits = spare->text && spare->text->allocated_len / MAX_WASTE_FACTOR <= size;
    return suits ? g_steal_pointer(&spare->text) : NULL;
}

void spare_buffer_reserve(struct spare_buffer *spare, GString *text, size_t size) {
    size_t length = text->len;
    g_autoptr(GString) other = take(spare, size);
    if (other) {
        GString larger =
            *g_string_append_len(g_string_truncate(other, 0), text->str, (gssize)length);
        *other = *text;
        *text = larger;
    }
    g_string_truncate(g_string_set_size(text, length + size), length);
}

bool spare_buffer_age(struct spare_buffer *spare) {
    pthread_mutex_lock(&spare->lock);
    GString *stale = spare->is_fresh ? NULL : g_steal_pointer(&spare->text);
    bool is_kept = spare->text;
    spare->is_fresh = false;
    pthread_mutex_unlock(&spare->lock);
    drop(stale);
    return is_kept;
}
