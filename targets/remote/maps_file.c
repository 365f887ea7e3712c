#include "targets/remote/maps_file.h"

#include "targets/process/procfs.h"

#include <inttypes.h>

enum {
    /* The kernel gives at most a page of whole lines, so a read of half a page is seldom short. */
    PIECE_SIZE = 2048,
    FIRST_PIECE_COUNT = 32,
    MAX_PIECE_COUNT = 1024,
    GROWTH = 4,
    MAX_FLIGHTS = 32,
    MAX_TEXT_SIZE = 16 << 20,
};

struct reading {
    GString *text;
    size_t piece_size;
    bool has_ended;
    bool has_failed;
};

/* After a short piece the rest of its flight does not join on, and is asked for again. */
static void on_piece(void *context, uint64_t offset, const GString *reply) {
    struct reading *reading = context;
    if (offset != reading->text->len || reading->has_ended || reading->has_failed)
        return;
    const char *separator = strchr(reply->str, ';');
    size_t size = separator ? (size_t)(reply->str + reply->len - separator) - 1 : 0;
    reading->has_failed = reply->str[0] != 'F' || !g_ascii_isxdigit(reply->str[1]) ||
                          g_ascii_strtoull(reply->str + 1, NULL, 16) != size ||
                          size > reading->piece_size || offset + size > MAX_TEXT_SIZE;
    if (reading->has_failed)
        return;
    reading->has_ended = size == 0;
    g_string_append_len(reading->text, reply->str + reply->len - size, (gssize)size);
}

static bool open_maps(struct stub *stub, uint64_t *descriptor) {
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", stub->pid);
    g_autofree char *name = bytes_to_hex((struct bytes){(const uint8_t *)path, strlen(path)});
    g_autoptr(GString) reply = g_string_new("");
    link_ask(&stub->link, link_keep_reply, reply, 0, "vFile:open:%s,0,0", name);
    if (!link_flush(&stub->link) || reply->str[0] != 'F' || !g_ascii_isxdigit(reply->str[1]))
        return false;
    *descriptor = g_ascii_strtoull(reply->str + 1, NULL, 16);
    return true;
}

static bool read_text(struct stub *stub, GString *text) {
    uint64_t descriptor;
    if (!open_maps(stub, &descriptor))
        return false;
    struct reading reading = {text, MIN(PIECE_SIZE, stub->chunk_size)};
    size_t count = FIRST_PIECE_COUNT;
    for (size_t flight = 0; flight < MAX_FLIGHTS && !reading.has_ended && !reading.has_failed;
         flight++) {
        size_t end = text->len + count * reading.piece_size;
        for (size_t offset = text->len; offset < end; offset += reading.piece_size)
            link_ask(&stub->link, on_piece, &reading, offset, "vFile:pread:%" PRIx64 ",%zx,%zx",
                     descriptor, reading.piece_size, offset);
        if (!link_flush(&stub->link))
            return false;
        count = text->len == end ? MIN(count * GROWTH, MAX_PIECE_COUNT) : FIRST_PIECE_COUNT;
    }
    link_ask(&stub->link, NULL, NULL, 0, "vFile:close:%" PRIx64, descriptor);
    return link_flush(&stub->link) && reading.has_ended;
}

static void region_deinit(void *region) {
    g_free(((struct region *)region)->path);
}

GArray *maps_file_read(struct stub *stub) {
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GArray) parsed = g_array_new(false, false, sizeof(struct region));
    if (read_text(stub, text))
        procfs_parse_maps(text->str, parsed);
    GArray *regions = g_array_new(false, false, sizeof(struct region));
    g_array_set_clear_func(regions, region_deinit);
    uint64_t lowest = 0;
    for (size_t i = 0; i < parsed->len; i++) {
        struct region *region = &g_array_index(parsed, struct region, i);
        if (region->start < lowest || region->end <= region->start) {
            region_deinit(region);
            continue;
        }
        lowest = region->end;
        g_array_append_vals(regions, region, 1);
    }
    return regions;
}
