/* Pairs of bytes that stand for registers and a stack, and then an ELF file of any architecture. */
#include "fuzz.h"
#include "support/scoped.h"
#include "targets/file_target.h"

enum {
    STACK_WORDS = 64,
    PRELUDE_SIZE = 2 * STACK_WORDS,
    STACK_START = 0x7f000000,
    MAX_FRAMES = 32,
};

/* Each pair is an address in the file or, with its top bit, in the stack. */
static uint64_t word_at(const uint8_t *prelude, size_t index) {
    uint64_t pair = number_decode(prelude + 2 * (index % STACK_WORDS), 2, false);
    return pair & 0x8000 ? STACK_START + pair % 512 : pair;
}

struct stack_memory {
    struct reader reader;
    uint8_t bytes[STACK_WORDS * sizeof(uint64_t)];
};

static bool read_stack(struct reader *reader, uint64_t address, void *out, size_t size) {
    const struct stack_memory *stack = (const struct stack_memory *)reader;
    struct bytes bytes =
        bytes_slice((struct bytes){stack->bytes, sizeof stack->bytes}, address - STACK_START, size);
    return bytes.data && memcpy(out, bytes.data, size);
}

static void walk(const struct arch *arch, const struct target *target, const uint8_t *prelude) {
    struct stack_memory memory = {{read_stack}};
    for (size_t i = 0; i < STACK_WORDS; i++)
        number_encode(memory.bytes + i * arch->format.word_size, arch->format.word_size,
                      arch->format.big_endian, word_at(prelude, i));
    struct registers registers = {0};
    for (int slot = 0; slot < arch->register_count; slot++)
        registers_set(&registers, slot, word_at(prelude, STACK_WORDS - 1 - slot));
    registers_set(&registers, arch->sp_slot, STACK_START - arch->calls.stack_bias);
    struct stack stack = {0};
    walk_stack(&(struct walk_subject){arch, target->map, &memory.reader},
               &(struct walk_options){MAX_FRAMES, ALL_METHODS}, &registers, &stack);
    g_assert(stack.count > 0 && stack.count <= MAX_FRAMES);
    stack_deinit(&stack);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < PRELUDE_SIZE)
        return 0;
    SCOPED_DESCRIPTOR file = file_with((struct bytes){data + PRELUDE_SIZE, size - PRELUDE_SIZE});
    g_autofree char *path = path_of(file);
    struct module_cache *cache = module_cache_create(MODULE_CACHE_DEFAULT_LIMIT, arch_decode_plt);
    struct error error;
    enum thread_state state;
    struct target *target =
        file_target_create(path, &(struct target_options){.cache = cache}, &error);
    struct elf_image *image = elf_image_create(file, &error);
    const struct arch *arch = image ? arch_for_elf(image->machine, image->format) : NULL;
    if (arch && target && target->operations->check(target, &state, &error))
        walk(arch, target, data);
    elf_image_destroy(image);
    g_clear_pointer(&target, target_destroy);
    module_cache_destroy(cache);
    return 0;
}
