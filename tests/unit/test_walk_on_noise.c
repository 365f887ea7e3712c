/* The walk over anonymous code and stacks made of noise, in which return addresses abound. */
#include "unit.h"
#include "unwind/walk.h"

enum {
    CODE_START = 0x10000,
    CODE_SIZE = 8192,
    STACK_START = 0x800000,
    STACK_SIZE = 2048,
    ROUNDS = 10,
    MAX_DRAWS = 4,
    WALKS_EACH_ROUND = 8,
};

struct world {
    struct map_source source;
    struct reader memory;
    struct code_viewer viewer;
    uint8_t code[CODE_SIZE];
    uint8_t stack[STACK_SIZE];
};

static bool list_code(struct map_source *source, GArray *regions) {
    (void)source;
    struct region region = {CODE_START, CODE_START + CODE_SIZE, .path = g_strdup(""),
                            .is_code = true};
    g_array_append_val(regions, region);
    return true;
}

static bool read_world(struct reader *reader, uint64_t address, void *out, size_t size) {
    const struct world *world = CONTAINER_OF(reader, struct world, memory);
    struct bytes bytes =
        address < STACK_START
            ? bytes_slice((struct bytes){world->code, CODE_SIZE}, address - CODE_START, size)
            : bytes_slice((struct bytes){world->stack, STACK_SIZE}, address - STACK_START, size);
    return bytes.data && memcpy(out, bytes.data, size);
}

static struct bytes view_code(const struct code_viewer *viewer, uint64_t address) {
    const struct world *world = CONTAINER_OF(viewer, struct world, viewer);
    return bytes_from((struct bytes){world->code, CODE_SIZE}, address - CODE_START);
}

static bool is_stack_work(const struct arch *arch, const struct instruction *instruction) {
    return instruction->flow != FLOW_NEXT ||
           (instruction->effect_count > 0 && instruction->effects[0].base == arch->sp_slot);
}

/* Each place is drawn a few times, in favour of instructions that matter to a walk. */
static void fill_with_words(struct world *world, const struct arch *arch, GRand *random) {
    for (size_t offset = 0; offset < CODE_SIZE; offset += 4) {
        struct instruction instruction;
        for (int draw = 0; draw < MAX_DRAWS; draw++) {
            number_encode(world->code + offset, 4, false, g_rand_int(random));
            if (arch->decode(arch, &world->viewer, CODE_START + offset, &instruction) &&
                is_stack_work(arch, &instruction))
                break;
        }
    }
}

/* Mostly the bytes of pushes, pops, moves of sp, calls, jumps and returns. */
static void fill_with_x86(struct world *world, GRand *random) {
    static const uint8_t common[] = {0x55, 0x5d, 0x53, 0x5b, 0x50, 0x48, 0x89, 0xe5, 0x83,
                                     0xec, 0xc4, 0xe4, 0xc9, 0xc3, 0xc2, 0xe8, 0xe9, 0xeb,
                                     0x74, 0x75, 0xff, 0xd0, 0xe0, 0x00, 0x08, 0x90};
    for (size_t i = 0; i < CODE_SIZE; i++)
        world->code[i] = g_rand_int(random) % 5 ? common[g_rand_int(random) % sizeof common]
                                                : g_rand_int(random);
}

static uint64_t some_return_address(struct world *world, const struct arch *arch, size_t offset) {
    if (!arch_has_link_register(arch)) {
        world->code[offset - 2] = 0xff; /* call rax */
        world->code[offset - 1] = 0xd0;
        return CODE_START + offset;
    }
    /* Noise seldom has a call through a register. On SPARC the delay slot is decoded as one. */
    static const uint32_t calls[] = {0xe12fff33, 0xd63f0060, 0x000780e7,
                                     0x4e800421, 0x9fc04000, 0x6b5b4000};
    offset = MIN(offset - offset % 4, CODE_SIZE - 16);
    uint64_t address = CODE_START + offset + arch->calls.return_offset / 2;
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
        struct instruction call;
        number_encode(world->code + offset, 4, arch->format.big_endian, calls[i]);
        if (arch->decode(arch, &world->viewer, address, &call) && call.flow == FLOW_CALL &&
            call.target_kind == TARGET_COMPUTED)
            break;
    }
    return address + 4 - arch->calls.return_offset;
}

static uint64_t some_word(struct world *world, const struct arch *arch, GRand *random) {
    size_t offset = g_rand_int_range(random, 2, CODE_SIZE);
    switch (g_rand_int(random) % 4) {
    case 0:
        return STACK_START + (offset % STACK_SIZE & ~7);
    case 1:
        return (uint64_t)g_rand_int(random) << offset % 64;
    default:
        return some_return_address(world, arch, offset);
    }
}

static size_t check_walk(const struct walk_subject *subject, const struct registers *registers) {
    struct stack stack = {0};
    struct stack again = {0};
    struct walk_options options = {WALK_MAX_FRAMES, ALL_METHODS};
    walk_stack(subject, &options, registers, &stack);
    walk_stack(subject, &options, registers, &again);
    assert_int_not_equal(stack.end, END_LIMIT);
    assert_int_equal(stack.count, again.count);
    for (size_t i = 1; i < stack.count; i++) {
        assert_non_null(stack.frames[i].mapping);
        assert_true(stack.frames[i].sp >= stack.frames[i - 1].sp);
        assert_int_equal(stack.frames[i].pc, again.frames[i].pc);
    }
    size_t count = stack.count;
    stack_deinit(&stack);
    stack_deinit(&again);
    return count;
}

static size_t walk_some_worlds(const struct arch *arch, GRand *random) {
    struct world world = {.source = {list_code, .memory = &world.memory},
                          .memory = {read_world},
                          .viewer = {view_code}};
    struct module_cache *cache = module_cache_create(0, arch_decode_plt);
    struct walk_subject subject = {arch, address_map_create(&world.source, cache), &world.memory};
    size_t frame_count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (arch_has_link_register(arch))
            fill_with_words(&world, arch, random);
        else
            fill_with_x86(&world, random);
        for (size_t i = 0; i < STACK_SIZE; i += arch->format.word_size)
            number_encode(world.stack + i, arch->format.word_size, arch->format.big_endian,
                          some_word(&world, arch, random));
        uint64_t link = some_return_address(&world, arch, g_rand_int_range(random, 2, CODE_SIZE));
        for (int walk = 0; walk < WALKS_EACH_ROUND; walk++) {
            struct registers registers = {0};
            uint64_t pc =
                CODE_START + (g_rand_int(random) % CODE_SIZE & -arch->instruction_alignment);
            /* From a call through null, a walk is sure to get into the code's return addresses. */
            registers_set(&registers, arch->pc_slot, walk % 4 ? pc : 0);
            registers_set(&registers, arch->sp_slot,
                          STACK_START + 64 * walk - arch->calls.stack_bias);
            if (arch_has_link_register(arch))
                registers_set(&registers, arch->calls.link_slot, link);
            registers_set(&registers, arch->fp_slot,
                          STACK_START + 64 * walk + 32 - arch->calls.stack_bias);
            frame_count += check_walk(&subject, &registers);
        }
        address_map_finish_request(subject.map);
    }
    address_map_destroy(subject.map);
    module_cache_destroy(cache);
    return frame_count;
}

TEST(a_walk_ends_rises_stays_in_code_and_gives_the_same_answer_from_its_cache) {
    g_autoptr(GRand) random = g_rand_new_with_seed(11);
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        if (walk_some_worlds(*arch, random) <= (size_t)ROUNDS * WALKS_EACH_ROUND)
            fail_msg("no walk on %s found a caller", (*arch)->name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_ends_rises_stays_in_code_and_gives_the_same_answer_from_its_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
