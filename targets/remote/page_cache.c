#include "targets/remote/page_cache.h"

#include <inttypes.h>

enum {
    MAX_SIZE = 1 << 30,
    MAX_PAGES = MAX_SIZE / REMOTE_PAGE_SIZE,
    MAX_SHORT_REPLIES = 16, /* For each page. */
};

struct page {
    uint64_t runtime_address; /* The key. */
    struct stub *stub;
    size_t filled_size;
    unsigned short_count;
    uint8_t *data; /* NULL until the stub gives some. */
};

static void page_destroy(void *page) {
    g_free(((struct page *)page)->data);
    g_free(page);
}

static bool read_whole(struct reader *reader, uint64_t address, void *out, size_t size) {
    return page_cache_read(CONTAINER_OF(reader, struct page_cache, reader), address, out, size) ==
           size;
}

void page_cache_init(struct page_cache *cache, struct stub *stub) {
    *cache = (struct page_cache){
        {read_whole}, stub, g_hash_table_new_full(g_int64_hash, g_int64_equal, page_destroy, NULL)};
}

void page_cache_deinit(struct page_cache *cache) {
    g_hash_table_unref(cache->pages);
}

void page_cache_clear(struct page_cache *cache) {
    g_hash_table_remove_all(cache->pages);
}

static reply_handler on_part;

/* The argument of a request holds its offset in the page, and its size. */
static void ask_part(struct page *page, size_t offset, size_t size) {
    link_ask(&page->stub->link, on_part, page, offset << 16 | size, "%c%" PRIx64 ",%zx",
             page->stub->dialect == READ_HEX ? 'm' : 'x', page->runtime_address + offset, size);
}

static bool is_refusal(const GString *reply, enum read_dialect dialect, size_t size) {
    if (dialect == READ_BINARY) /* Here an error differs from data only by its length. */
        return reply->len != size && (reply->len == 0 || (reply->len == 3 && reply->str[0] == 'E'));
    return reply->len == 0 ||
           (reply->str[0] == 'E' && (reply->len % 2 == 1 || !g_ascii_isxdigit(reply->str[1])));
}

/* Returns how many bytes the reply held, or SIZE_MAX if it is not data of at most that size. */
static size_t decode(const GString *reply, enum read_dialect dialect, uint8_t *out, size_t size) {
    if (dialect == READ_HEX)
        return reply->len % 2 == 0 && reply->len / 2 <= size &&
                       hex_decode(reply->str, reply->len / 2, out)
                   ? reply->len / 2
                   : SIZE_MAX;
    size_t prefix_size = dialect == READ_BINARY_PREFIXED;
    if (reply->len - prefix_size > size || (prefix_size && reply->str[0] != 'b'))
        return SIZE_MAX;
    memcpy(out, reply->str + prefix_size, reply->len - prefix_size);
    return reply->len - prefix_size;
}

static void on_part(void *context, uint64_t argument, const GString *reply) {
    struct page *page = context;
    size_t offset = argument >> 16;
    size_t size = argument & UINT16_MAX;
    if (is_refusal(reply, page->stub->dialect, size))
        return;
    if (!page->data)
        page->data = g_malloc(REMOTE_PAGE_SIZE);
    size_t count = decode(reply, page->stub->dialect, page->data + offset, size);
    if (count == SIZE_MAX) {
        link_fail(&page->stub->link,
                  "answered a read of %zu bytes with too many, or with \"%.20s\"", size,
                  reply->str);
        return;
    }
    page->filled_size += count;
    if (count > 0 && count < size && page->short_count++ < MAX_SHORT_REPLIES)
        ask_part(page, offset + count, size - count);
}

void page_cache_ask(struct page_cache *cache, uint64_t runtime_address, uint64_t size) {
    if (size == 0)
        return;
    uint64_t last = runtime_address + MIN(size - 1, UINT64_MAX - runtime_address);
    size_t step = MIN(cache->stub->chunk_size, REMOTE_PAGE_SIZE);
    for (uint64_t number = runtime_address / REMOTE_PAGE_SIZE; number <= last / REMOTE_PAGE_SIZE;
         number++) {
        uint64_t start = number * REMOTE_PAGE_SIZE;
        if (g_hash_table_contains(cache->pages, &start))
            continue;
        if (g_hash_table_size(cache->pages) == MAX_PAGES) {
            cache->has_overflowed = true;
            return;
        }
        struct page *page = g_new(struct page, 1);
        *page = (struct page){start, cache->stub};
        g_hash_table_add(cache->pages, page);
        for (size_t offset = 0; offset < REMOTE_PAGE_SIZE; offset += step)
            ask_part(page, offset, MIN(step, REMOTE_PAGE_SIZE - offset));
    }
}

size_t page_cache_peek(const struct page_cache *cache, uint64_t runtime_address, void *out,
                       size_t size, bool *is_unasked) {
    size_t done = 0;
    *is_unasked = false;
    while (done < size && runtime_address + done >= runtime_address) {
        size_t offset = (runtime_address + done) % REMOTE_PAGE_SIZE;
        uint64_t start = runtime_address + done - offset;
        const struct page *page = g_hash_table_lookup(cache->pages, &start);
        *is_unasked = !page && g_hash_table_size(cache->pages) < MAX_PAGES;
        if (!page || page->filled_size < REMOTE_PAGE_SIZE)
            break;
        size_t count = MIN(size - done, REMOTE_PAGE_SIZE - offset);
        memcpy((uint8_t *)out + done, page->data + offset, count);
        done += count;
    }
    return done;
}

size_t page_cache_read(struct page_cache *cache, uint64_t runtime_address, void *out, size_t size) {
    bool is_unasked;
    size_t count = page_cache_peek(cache, runtime_address, out, size, &is_unasked);
    if (count == size)
        return count;
    page_cache_ask(cache, runtime_address, size);
    link_flush(&cache->stub->link);
    return page_cache_peek(cache, runtime_address, out, size, &is_unasked);
}

void page_cache_warn(struct page_cache *cache, GPtrArray *warnings) {
    if (cache->has_overflowed)
        g_ptr_array_add(
            warnings, g_strdup_printf(
                          "some memory was not fetched: it is over the limit of %d GiB in one stop",
                          MAX_SIZE >> 30));
    cache->has_overflowed = false;
}
