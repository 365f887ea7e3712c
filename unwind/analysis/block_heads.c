#include "unwind/analysis/block_heads.h"

static void mark_breaks(const struct code *code, uint64_t chunk, enum head_kind *kinds) {
    const struct elf_image *image = code_image(code);
    enum flow last_flow = FLOW_NEXT;
    struct instruction instruction;
    for (uint64_t address = code_before(code, chunk, CODE_RUN_UP);
         address < chunk + HEADS_CHUNK_SIZE; address += instruction.size) {
        code_decode_or_skip(code, address, &instruction);
        /* The filler between two sections need not decode in step with what follows. */
        if (last_flow == FLOW_TRAP && image && !elf_image_is_code(image, address))
            instruction =
                (struct instruction){.size = code->arch->instruction_alignment, .is_padding = true};
        if (instruction.is_padding) {
            last_flow = instruction.flow == FLOW_TRAP ? FLOW_TRAP : last_flow;
            continue;
        }
        if (last_flow != FLOW_NEXT && last_flow != FLOW_BRANCH && address >= chunk)
            kinds[address % HEADS_CHUNK_SIZE] =
                last_flow == FLOW_CALL ? HEAD_AFTER_CALL : HEAD_AFTER_BREAK;
        bool goes_on = instruction.is_helper_call || instruction.skip_target;
        last_flow = goes_on ? FLOW_NEXT : instruction.flow;
    }
}

static bool lowers_sp(const struct arch *arch, const struct instruction *instruction) {
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_SET && effect->slot == arch->sp_slot &&
            effect->base == arch->sp_slot && effect->offset < 0)
            return true;
    }
    return false;
}

/* A reading that has come through data may be out of step, so every address is tried. */
static void mark_prologues(const struct code *code, uint64_t chunk, enum head_kind *kinds) {
    struct instruction instruction;
    for (uint64_t address = chunk; address < chunk + HEADS_CHUNK_SIZE;
         address += code->arch->instruction_alignment) {
        enum head_kind *kind = &kinds[address % HEADS_CHUNK_SIZE];
        if (*kind == HEAD_NONE && code_decode(code, address, &instruction) &&
            lowers_sp(code->arch, &instruction))
            *kind = HEAD_OF_PROLOGUE;
    }
}

const struct block_heads *block_heads_of(const struct code *code, uint64_t chunk) {
    const struct block_heads *known = code_recall(code, NOTE_BLOCK_HEADS, chunk);
    if (known)
        return known;
    enum head_kind kinds[HEADS_CHUNK_SIZE] = {0};
    mark_breaks(code, chunk, kinds);
    if (code->arch->has_data_in_code)
        mark_prologues(code, chunk, kinds);
    struct block_heads found;
    found.count = 0;
    for (size_t offset = 0; offset < HEADS_CHUNK_SIZE; offset++) {
        if (kinds[offset] != HEAD_NONE)
            found.heads[found.count++] = (struct block_head){offset, kinds[offset]};
    }
    return code_remember(code, NOTE_BLOCK_HEADS, chunk, &found,
                         offsetof(struct block_heads, heads) + found.count * sizeof *found.heads);
}
