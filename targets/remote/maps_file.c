#include "targets/remote/maps_file.h"

#include "targets/maps_text.h"
#include "targets/remote/stub_file.h"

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
    struct faults *faults;
    size_t piece_size;
    bool has_ended;
    bool has_failed;
};

/* After a short piece the rest of its flight does not join on, and is asked for again. */
static void on_piece(void *context, uint64_t offset, const GString *reply) {
    struct reading *reading = context;
    if (offset != reading->text->len || reading->has_ended || reading->has_failed)
        return;
    struct bytes piece;
    reading->has_failed = !stub_file_parse_bytes(reply, &piece) || piece.size > reading->piece_size;
    if (!reading->has_failed && offset + piece.size > MAX_TEXT_SIZE) {
        faults_add(reading->faults, "the maps file was not used: it is over the limit of %d MiB",
                   MAX_TEXT_SIZE >> 20);
        reading->has_failed = true;
    }
    if (reading->has_failed)
        return;
    reading->has_ended = piece.size == 0;
    g_string_append_len(reading->text, (const char *)piece.data, (gssize)piece.size);
}

static bool open_maps(struct stub *stub, uint64_t *descriptor) {
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", stub->pid);
    g_autoptr(GString) reply = g_string_new("");
    stub_file_ask_open(stub, path, link_keep_reply, reply);
    return link_flush(&stub->link) && stub_file_parse_number(reply, descriptor);
}

static bool read_text(struct stub *stub, GString *text, struct faults *faults) {
    uint64_t descriptor;
    if (!open_maps(stub, &descriptor))
        return false;
    struct reading reading = {text, faults, MIN(PIECE_SIZE, stub->chunk_size)};
    size_t count = FIRST_PIECE_COUNT;
    for (size_t flight = 0; flight < MAX_FLIGHTS && !reading.has_ended && !reading.has_failed;
         flight++) {
        size_t end = text->len + count * reading.piece_size;
        for (size_t offset = text->len; offset < end; offset += reading.piece_size)
            stub_file_ask_read(stub, descriptor, offset, reading.piece_size, on_piece, &reading,
                               offset);
        if (!link_flush(&stub->link))
            return false;
        count = text->len == end ? MIN(count * GROWTH, MAX_PIECE_COUNT) : FIRST_PIECE_COUNT;
    }
    stub_file_ask_close(stub, descriptor);
    return link_flush(&stub->link) && reading.has_ended;
}

GArray *maps_file_read(struct stub *stub, struct faults *faults) {
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GArray) parsed = g_array_new(false, false, sizeof(struct region));
    if (read_text(stub, text, faults))
        maps_text_parse(text->str, parsed);
    GArray *regions = region_list_create();
    uint64_t lowest = 0;
    for (size_t i = 0; i < parsed->len; i++) {
        struct region *region = &g_array_index(parsed, struct region, i);
        if (region->start < lowest || region->end <= region->start) {
            g_free(region->path);
            continue;
        }
        lowest = region->end;
        g_array_append_vals(regions, region, 1);
    }
    return regions;
}
