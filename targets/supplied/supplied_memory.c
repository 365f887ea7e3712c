#include "targets/supplied/supplied_memory.h"

#include <stdlib.h>

enum {
    SMALLEST_PAGE_SIZE = 4096
};

static int compare_pieces(const void *a, const void *b) {
    uint64_t first = ((const struct memory_piece *)a)->address;
    uint64_t second = ((const struct memory_piece *)b)->address;
    return (first > second) - (first < second);
}

static int compare_with_run(const void *key, const void *item) {
    const struct memory_piece *run = item;
    uint64_t address = *(const uint64_t *)key;
    return address < run->address ? -1 : address - run->address >= run->bytes.size;
}

struct bytes supplied_memory_view(const struct supplied_memory *memory, uint64_t address) {
    const GArray *runs = memory->runs;
    const struct memory_piece *run =
        runs->len ? bsearch(&address, runs->data, runs->len, sizeof *run, compare_with_run) : NULL;
    return run ? bytes_from(run->bytes, address - run->address) : (struct bytes){0};
}

bool supplied_memory_is_unmapped(const struct supplied_memory *memory, uint64_t address) {
    uint64_t page = address / SMALLEST_PAGE_SIZE;
    return g_hash_table_contains(memory->unmapped, &page);
}

/* Joins the pieces that touch or overlap, and gives each run room for its bytes. */
static GArray *runs_create(const GArray *pieces) {
    GArray *runs = g_array_new(false, false, sizeof(struct memory_piece));
    g_array_sort(g_array_append_vals(runs, pieces->data, pieces->len), compare_pieces);
    struct memory_piece *all = (struct memory_piece *)runs->data;
    size_t count = 0;
    for (size_t i = 0; i < runs->len; i++) {
        struct memory_piece *last = count ? &all[count - 1] : NULL;
        if (last && all[i].address - last->address <= last->bytes.size)
            last->bytes.size =
                MAX(last->bytes.size, all[i].address - last->address + all[i].bytes.size);
        else if (all[i].bytes.size > 0)
            all[count++] = all[i];
    }
    for (size_t i = 0; i < count; i++)
        all[i].bytes.data = g_malloc(all[i].bytes.size);
    return g_array_set_size(runs, count);
}

void supplied_memory_init(struct supplied_memory *memory, const GArray *pieces) {
    memory->runs = runs_create(pieces);
    memory->unmapped = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (size_t i = 0; i < pieces->len; i++) {
        const struct memory_piece *piece = &g_array_index(pieces, struct memory_piece, i);
        uint64_t page = piece->address / SMALLEST_PAGE_SIZE;
        uint8_t *place = (uint8_t *)supplied_memory_view(memory, piece->address).data;
        if (piece->bytes.size == 0)
            g_hash_table_add(memory->unmapped, g_memdup2(&page, sizeof page));
        else if (place)
            memcpy(place, piece->bytes.data, piece->bytes.size);
    }
}

void supplied_memory_deinit(struct supplied_memory *memory) {
    for (size_t i = 0; memory->runs && i < memory->runs->len; i++)
        g_free((void *)g_array_index(memory->runs, struct memory_piece, i).bytes.data);
    g_clear_pointer(&memory->runs, g_array_unref);
    g_clear_pointer(&memory->unmapped, g_hash_table_unref);
}
