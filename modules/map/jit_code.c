#include "modules/map/jit_code.h"

#include <glib.h>

enum {
    MAX_KEPT_SIZE = 4 << 20 /* Checking more than this would cost as much as starting afresh. */
};

struct page {
    size_t size;
    uint8_t bytes[JIT_PAGE_SIZE + JIT_PAGE_OVERLAP];
};

void jit_code_deinit(struct jit_code *jit) {
    address_table_deinit(&jit->pages);
    memo_deinit(&jit->notes);
}

static bool is_unchanged(const struct jit_code *jit, struct reader *memory) {
    for (const struct address_slot *slot = jit->pages.slots;
         slot && slot < jit->pages.slots + jit->pages.capacity; slot++) {
        const struct page *page = slot->value;
        uint8_t now[sizeof page->bytes];
        if (page && !(page->size > 0 && memory->read(memory, slot->key, now, page->size) &&
                      memcmp(now, page->bytes, page->size) == 0))
            return false;
    }
    return true;
}

struct memo *jit_code_notes(struct jit_code *jit, struct reader *memory) {
    if (!jit->is_checked && (memo_size(&jit->notes) > MAX_KEPT_SIZE || !is_unchanged(jit, memory)))
        jit_code_deinit(jit);
    jit->is_checked = true;
    return &jit->notes;
}

struct bytes jit_code_view(struct jit_code *jit, struct reader *memory, uint64_t runtime_address,
                           uint64_t limit) {
    struct arena *arena = &jit_code_notes(jit, memory)->arena;
    uint64_t start = runtime_address - runtime_address % JIT_PAGE_SIZE;
    struct page *page = address_table_get(&jit->pages, start);
    if (!page) {
        page = arena_allocate(arena, sizeof *page);
        page->size = MIN(sizeof page->bytes, limit - start);
        if (!memory->read(memory, start, page->bytes, page->size))
            page->size = 0;
        address_table_put(&jit->pages, start, page);
    }
    return bytes_from((struct bytes){page->bytes, page->size}, runtime_address - start);
}
