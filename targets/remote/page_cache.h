/* A stopped target's memory, fetched a page at a time and in as few flights as can be. A read that
 * touches an unmapped page fails whole, so no request crosses from one page to the next. */
#pragma once

#include "support/reader.h"
#include "targets/remote/stub.h"

enum {
    REMOTE_PAGE_SIZE = 4096
};

struct page_cache {
    struct reader reader; /* Fetches what it lacks, at the cost of a flight. */
    struct stub *stub;
    GHashTable *pages;
    bool has_overflowed;
};

void page_cache_init(struct page_cache *cache, struct stub *stub);
void page_cache_deinit(struct page_cache *cache);

/* No request may be queued. */
void page_cache_clear(struct page_cache *cache);

/* Queues the pages of a range that are not there yet. They are after the next flush. */
void page_cache_ask(struct page_cache *cache, uint64_t runtime_address, uint64_t size);

/* Copies what is there from the start of a range, and returns its size. Sets `is_unasked` if it
 * ends at a page that was never asked for, rather than at one that cannot be read. */
size_t page_cache_peek(const struct page_cache *cache, uint64_t runtime_address, void *out,
                       size_t size, bool *is_unasked);

/* Asks, flushes and peeks. */
size_t page_cache_read(struct page_cache *cache, uint64_t runtime_address, void *out, size_t size);

/* Appends a message, from g_malloc, if the limit has left pages unasked since the last call. */
void page_cache_warn(struct page_cache *cache, GPtrArray *warnings);
