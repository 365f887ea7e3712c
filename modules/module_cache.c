#include "modules/module_cache.h"

#include "support/scoped.h"

enum {
    SWEEP_INTERVAL_US = 1000000
};

struct module_handle {
    struct module_cache *cache;
    struct module *module;
    GBytes *key; /* NULL once the file has changed and another module has its place. */
    GList link;  /* In `cache->evictable` while there is something to evict. */
    bool is_listed;
    size_t handles;
    size_t pins;
    size_t charged_size;
};

struct module_cache {
    pthread_mutex_t lock;
    plt_decoder *decode_plt;
    GHashTable *modules;
    GQueue evictable; /* Least recently used first. */
    size_t outside_size;
    int64_t next_sweep;
    struct module_cache_stats stats;
};

struct module_cache *module_cache_create(size_t limit, plt_decoder *decode_plt) {
    struct module_cache *cache = g_new(struct module_cache, 1);
    *cache = (struct module_cache){.lock = PTHREAD_MUTEX_INITIALIZER,
                                   .decode_plt = decode_plt,
                                   .modules = g_hash_table_new(g_bytes_hash, g_bytes_equal),
                                   .stats.limit = limit};
    return cache;
}

static void charge(struct module_handle *entry, size_t size) {
    entry->cache->stats.size += size - entry->charged_size;
    entry->charged_size = size;
}

static void unlist(struct module_handle *entry) {
    if (entry->is_listed)
        g_queue_unlink(&entry->cache->evictable, &entry->link);
    entry->is_listed = false;
}

static void forget_key(struct module_handle *entry) {
    if (entry->key)
        g_hash_table_remove(entry->cache->modules, entry->key);
    g_clear_pointer(&entry->key, g_bytes_unref);
}

static void evict(struct module_handle *entry) {
    unlist(entry);
    if (entry->handles > 0) {
        module_shed(entry->module);
        charge(entry, module_size(entry->module));
        return;
    }
    charge(entry, 0);
    forget_key(entry);
    entry->cache->stats.module_count--;
    module_destroy(entry->module);
    g_free(entry);
}

static void list_last(struct module_handle *entry) {
    unlist(entry);
    g_queue_push_tail_link(&entry->cache->evictable, &entry->link);
    entry->is_listed = true;
}

static void shrink(struct module_handle *entry) {
    entry->cache->stats.evictions++;
    if (module_trim(entry->module)) {
        charge(entry, module_size(entry->module));
        list_last(entry);
    } else {
        evict(entry);
    }
}

/* Accounts for a use of `entry` that has just ended. This may free it. */
static void settle(struct module_handle *entry) {
    struct module_cache *cache = entry->cache;
    module_take_counters(entry->module, &cache->stats.counters);
    charge(entry, module_size(entry->module));
    if (entry->pins == 0) {
        if (!entry->is_listed) /* Only a pin is a use: a handle may be released long after. */
            list_last(entry);
        if (entry->charged_size > cache->stats.limit) /* No other's going could make room. */
            shrink(entry);
    }
    while (cache->stats.size > cache->stats.limit && cache->evictable.head)
        shrink(cache->evictable.head->data);
}

void module_cache_destroy(struct module_cache *cache) {
    while (cache->evictable.head)
        evict(cache->evictable.head->data);
    g_hash_table_unref(cache->modules);
    g_free(cache);
}

void module_cache_drop_deleted(struct module_cache *cache) {
    SCOPED_LOCK(&cache->lock);
    for (GList *item = cache->evictable.head, *next; item; item = next) {
        struct module_handle *entry = item->data;
        const struct mapped_file *file = module_handle_image(entry)->file;
        next = item->next;
        if (entry->handles == 0 && file && mapped_file_is_deleted(file))
            evict(entry);
    }
}

static struct module_handle *find(struct module_cache *cache, GBytes *key) {
    struct module_handle *entry = g_hash_table_lookup(cache->modules, key);
    if (!entry)
        return NULL;
    /* A file can be overwritten with the same size within one tick of the clock. */
    if (!elf_image_is_intact(module_handle_image(entry))) {
        forget_key(entry);
        return NULL;
    }
    cache->stats.module_hits++;
    entry->handles++;
    return entry;
}

/* A deleted file cannot be opened again, but its mapping would keep its disk space until the cache
 * is full, and a program that is rebuilt all day leaves one behind each time. */
static void drop_deleted(struct module_cache *cache) {
    if (g_get_monotonic_time() < cache->next_sweep)
        return;
    for (GList *link = cache->evictable.head, *next; link; link = next) {
        next = link->next;
        struct module_handle *entry = link->data;
        if (entry->handles == 0 && elf_image_file_is_deleted(module_handle_image(entry)))
            evict(entry);
    }
    cache->next_sweep = g_get_monotonic_time() + SWEEP_INTERVAL_US;
}

static struct module_handle *add(struct module_cache *cache, GBytes *key, struct elf_image *image) {
    SCOPED_LOCK(&cache->lock);
    struct module_handle *entry = find(cache, key);
    if (entry) {
        elf_image_destroy(image);
        return entry;
    }
    drop_deleted(cache);
    entry = g_new(struct module_handle, 1);
    *entry = (struct module_handle){.cache = cache,
                                    .module = module_create(image, cache->decode_plt),
                                    .key = g_bytes_ref(key),
                                    .link.data = entry,
                                    .handles = 1};
    g_hash_table_insert(cache->modules, entry->key, entry);
    cache->stats.module_misses++;
    cache->stats.module_count++;
    charge(entry, module_size(entry->module));
    return entry;
}

static GBytes *key_create(const void *identity, size_t size, const struct file_search *search) {
    GByteArray *key = g_byte_array_append(g_byte_array_new(), identity, size);
    file_search_append_key(search, key);
    return g_byte_array_free_to_bytes(key);
}

struct module_handle *module_cache_open(struct module_cache *cache, int descriptor,
                                        const struct file_search *search, struct error *error) {
    struct file_identity identity = {0};
    file_identify(descriptor, &identity);
    g_autoptr(GBytes) key = key_create(&identity, sizeof identity, search);
    pthread_mutex_lock(&cache->lock);
    struct module_handle *entry = find(cache, key);
    pthread_mutex_unlock(&cache->lock);
    if (entry)
        return entry;
    struct elf_image *image = elf_image_create(descriptor, error);
    return image ? add(cache, key, image) : NULL;
}

struct module_handle *module_cache_add(struct module_cache *cache, struct elf_image *image,
                                       const struct file_search *search) {
    g_autofree char *digest =
        g_compute_checksum_for_data(G_CHECKSUM_SHA1, image->bytes.data, image->bytes.size);
    return module_cache_add_named(cache, digest, image, search);
}

struct module_handle *module_cache_add_named(struct module_cache *cache, const char *name,
                                             struct elf_image *image,
                                             const struct file_search *search) {
    g_autoptr(GBytes) key = key_create(name, strlen(name) + 1, search);
    return add(cache, key, image);
}

struct module_handle *module_cache_find_named(struct module_cache *cache, const char *name,
                                              const struct file_search *search) {
    g_autoptr(GBytes) key = key_create(name, strlen(name) + 1, search);
    SCOPED_LOCK(&cache->lock);
    return find(cache, key);
}

struct module_handle *module_handle_share(struct module_handle *handle) {
    SCOPED_LOCK(&handle->cache->lock);
    handle->handles++;
    return handle;
}

void module_handle_release(struct module_handle *handle) {
    SCOPED_LOCK(&handle->cache->lock);
    handle->handles--;
    settle(handle);
}

const struct elf_image *module_handle_image(const struct module_handle *handle) {
    return module_image(handle->module);
}

struct module *module_pin(struct module_handle *handle) {
    SCOPED_LOCK(&handle->cache->lock);
    handle->pins++;
    unlist(handle);
    return handle->module;
}

void module_unpin(struct module_handle *handle) {
    SCOPED_LOCK(&handle->cache->lock);
    handle->pins--;
    settle(handle);
}

bool module_cache_charge(struct module_cache *cache, size_t *charged_size, size_t size) {
    SCOPED_LOCK(&cache->lock);
    bool fits = cache->outside_size - *charged_size + size <= cache->stats.limit;
    size_t kept_size = fits ? size : 0;
    cache->outside_size += kept_size - *charged_size;
    cache->stats.size += kept_size - *charged_size;
    cache->stats.evictions += !fits;
    *charged_size = kept_size;
    return fits;
}

struct module_cache_stats module_cache_stats(struct module_cache *cache) {
    SCOPED_LOCK(&cache->lock);
    return cache->stats;
}
