#include "unwind/code.h"

enum {
    JIT_PAGE_SIZE = 4096
};

_Static_assert((int)NOTE_KINDS <= (int)MEMO_KINDS, "a memo must have room for every kind of note");

struct jit_page {
    size_t size;
    uint8_t bytes[JIT_PAGE_SIZE + MAX_INSTRUCTION_SIZE];
};

static struct bytes view(const struct code_viewer *viewer, uint64_t address) {
    return code_view((const struct code *)viewer, address);
}

struct code code_of(const struct arch *arch, struct address_map *map, struct mapping *mapping) {
    return (struct code){{view}, arch, map, mapping, mapping->module ? mapping->load_bias : 0};
}

const struct elf_image *code_image(const struct code *code) {
    return code->mapping->module ? module_image(code->mapping->module) : NULL;
}

static struct bytes view_jit(const struct code *code, uint64_t runtime_address) {
    const struct region *region = &code->mapping->region;
    if (runtime_address < region->start || runtime_address >= region->end)
        return (struct bytes){0};
    uint64_t start = runtime_address - runtime_address % JIT_PAGE_SIZE;
    const struct jit_page *page = code_recall(code, NOTE_JIT_PAGE, start);
    if (!page) {
        struct reader *memory = address_map_memory(code->map);
        struct jit_page copy = {.size = MIN(sizeof copy.bytes, region->end - start)};
        if (!memory->read(memory, start, copy.bytes, copy.size))
            copy.size = 0;
        page = code_remember(code, NOTE_JIT_PAGE, start, &copy, sizeof copy);
    }
    return bytes_from((struct bytes){page->bytes, page->size}, runtime_address - start);
}

struct bytes code_view(const struct code *code, uint64_t address) {
    const struct elf_image *image = code_image(code);
    if (!image)
        return view_jit(code, address);
    const struct elf_segment *segment = elf_image_segment_at(image, address);
    return segment && (segment->flags & PF_X) ? elf_image_view(image, address) : (struct bytes){0};
}

void code_decode_or_skip(const struct code *code, uint64_t address,
                         struct instruction *instruction) {
    if (!code_decode(code, address, instruction))
        *instruction =
            (struct instruction){address, .size = 1, .flow = FLOW_TRAP, .is_padding = true};
}

bool code_find_call(const struct code *code, uint64_t return_address, struct instruction *call) {
    for (const uint8_t *size = code->arch->calls.sizes; *size; size++) {
        if (!code_decode(code, return_address - *size, call) || call->flow != FLOW_CALL ||
            call->size != *size)
            continue;
        /* Other bytes can read as a direct call, but hardly as one to code. */
        if (call->target_kind != TARGET_DIRECT || code_view(code, call->target).size > 0 ||
            (!code_image(code) && address_map_find(code->map, call->target)))
            return true;
    }
    return false;
}

const void *code_recall(const struct code *code, enum note_kind kind, uint64_t key) {
    struct module *module = code->mapping->module;
    return module ? module_recall(module, kind, key)
                  : memo_recall(address_map_notes(code->map), kind, key);
}

const void *code_remember(const struct code *code, enum note_kind kind, uint64_t key,
                          const void *note, size_t size) {
    struct module *module = code->mapping->module;
    return module ? module_remember(module, kind, key, note, size)
                  : memo_remember(address_map_notes(code->map), kind, key, note, size);
}
