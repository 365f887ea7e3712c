#include "unwind/code.h"

_Static_assert((int)NOTE_KINDS <= (int)MEMO_KINDS, "a memo must have room for every kind of note");
_Static_assert((int)MAX_INSTRUCTION_SIZE <= (int)JIT_PAGE_OVERLAP,
               "an instruction must be seen whole");

struct bytes code_view_for_decoder(const struct code_viewer *viewer, uint64_t address) {
    return code_view((const struct code *)viewer, address);
}

static struct bytes view_jit(const struct code *code, uint64_t runtime_address) {
    const struct region *region = &code->mapping->region;
    if (!region_holds(region, runtime_address))
        return (struct bytes){0};
    return jit_code_view(address_map_jit_code(code->map), address_map_memory(code->map),
                         runtime_address, region->end);
}

static struct memo *jit_notes(const struct code *code) {
    return jit_code_notes(address_map_jit_code(code->map), address_map_memory(code->map));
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
        *instruction = (struct instruction){address, .size = code->arch->instruction_alignment,
                                            .flow = FLOW_TRAP, .is_padding = true};
}

static bool is_call_before(const struct code *code, uint64_t end, size_t size,
                           struct instruction *call) {
    if (!code_decode(code, end - size, call) || call->flow != FLOW_CALL || call->size != size)
        return false;
    /* Other bytes can read as a direct call, but hardly as one to code. */
    return call->target_kind != TARGET_DIRECT || code_view(code, call->target).size > 0 ||
           (!code_image(code) && address_map_find(code->map, call->target));
}

bool code_find_call(const struct code *code, uint64_t return_address, struct instruction *call) {
    for (const uint8_t *size = code->arch->calls.sizes; *size; size++) {
        if (!is_call_before(code, return_address, *size, call))
            continue;
        /* A prefix may as well be the end of the instruction before, unless it means this much. */
        struct instruction longer;
        if (call->target_kind == TARGET_SLOT &&
            is_call_before(code, return_address, *size + 1, &longer) && longer.enters_kernel)
            *call = longer;
        return true;
    }
    return false;
}

const void *code_recall(const struct code *code, enum note_kind kind, uint64_t key) {
    struct module *module = code->mapping->module;
    return module ? module_recall(module, kind, key) : memo_recall(jit_notes(code), kind, key);
}

const void *code_remember(const struct code *code, enum note_kind kind, uint64_t key,
                          const void *note, size_t size) {
    struct module *module = code->mapping->module;
    return module ? module_remember(module, kind, key, note, size)
                  : memo_remember(jit_notes(code), kind, key, note, size);
}
