/* Compares instruction analysis with a binary's own CFI at every instruction.
 *
 *   analysis_oracle BINARY HIDDEN [EVERY_NTH_FUNCTION [show]]
 *
 * HIDDEN is a copy of BINARY with no tables and no symbols; the analysis sees only that. The first
 * candidate is judged, with no live stack to help. Prints the counts as JSON. With "show", it also
 * lists each address that is not right. */
#include "support/scoped.h"
#include "targets/file_target.h"
#include "unwind/evidence.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

enum outcome {
    RIGHT,
    WRONG,
    NO_ANSWER,
    INCOMPARABLE, /* One goes by sp and the other by a frame pointer. */
    OUTCOMES,
};

struct oracle {
    struct walker walker;
    struct code hidden;
    bool shows_faults;
    uint64_t all[OUTCOMES];
    uint64_t calls[OUTCOMES];
    uint64_t registers[OUTCOMES]; /* The preserved ones, at calls. */
    uint64_t certain_and_wrong;
};

static uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return value ^ value >> 32;
}

/* Every word holds a number of its own, so equal values come from equal addresses. */
static bool read_scrambled(struct reader *reader, uint64_t address, void *out, size_t size) {
    (void)reader;
    number_encode(out, size, false, scramble(address) | UINT64_C(0x8000000080000080));
    return true;
}

static bool evaluate(struct oracle *oracle, const struct cfi_row *row, uint64_t address,
                     struct registers *result) {
    const struct arch *arch = oracle->walker.arch;
    struct frame_state callee = {0};
    struct frame_state caller;
    for (int slot = 0; slot < arch->register_count; slot++)
        registers_set(&callee.registers, slot, word_wrap(arch->format, scramble(slot + 1000) << 8));
    registers_set(&callee.registers, arch->pc_slot, address);
    if (step_by_row(&oracle->walker, row, METHOD_CFI, &callee, &caller).outcome != STEP_FOUND)
        return false;
    *result = caller.registers;
    return true;
}

static int base_of(const struct cfi_row *row) {
    return row->cfa.kind == CFI_VALUE_EXPRESSION ? row->cfa.expression.data[0] - DW_OP_breg0
                                                 : row->cfa.base;
}

static void compare_registers(struct oracle *oracle, const struct registers *truth,
                              const struct registers *found, uint64_t address) {
    const struct arch *arch = oracle->walker.arch;
    for (int slot = 0; slot < arch->register_count; slot++) {
        if (!(arch->preserved_slots & truth->known & SLOT_BIT(slot)))
            continue;
        uint64_t value;
        enum outcome outcome = !registers_get(found, slot, &value) ? NO_ANSWER
                               : value == truth->values[slot]      ? RIGHT
                                                                   : WRONG;
        oracle->registers[outcome]++;
        if (outcome != RIGHT && oracle->shows_faults)
            printf("0x%" PRIx64 " register %s %s\n", address, arch->registers[slot].name,
                   outcome == WRONG ? "wrong" : "lost");
    }
}

static bool is_in_register(const struct cfi_row *row) {
    const struct cfi_rule *rule = cfi_row_rule(row, row->return_column);
    return !rule || rule->kind == CFI_SAME_VALUE || rule->kind == CFI_REGISTER_PLUS;
}

static enum outcome judge(struct oracle *oracle, const struct cfi_row *truth,
                          const struct registers *expected, uint64_t address, bool is_call) {
    const struct arch *arch = oracle->walker.arch;
    const struct analysis *analysis = analysis_of(&oracle->hidden, address);
    if (analysis->count == 0)
        return NO_ANSWER;
    /* Rows can be compared only if they go by the same register, so take the best one that does. */
    const struct candidate *best = analysis->candidates;
    while (base_of(best->row) != base_of(truth) &&
           best + 1 < analysis->candidates + analysis->count)
        best++;
    struct registers found;
    if (base_of(best->row) != base_of(truth) || !evaluate(oracle, best->row, address, &found))
        return INCOMPARABLE;
    /* Between its save and the first call, a return address is rightly found in two places. */
    bool may_be_in_both = !is_call && (is_in_register(truth) || is_in_register(best->row));
    if (found.values[arch->sp_slot] != expected->values[arch->sp_slot] ||
        (found.values[arch->pc_slot] != expected->values[arch->pc_slot] && !may_be_in_both)) {
        oracle->certain_and_wrong += best->trust == TRUST_CERTAIN;
        return WRONG;
    }
    if (is_call)
        compare_registers(oracle, expected, &found, address);
    return RIGHT;
}

static void show(struct oracle *oracle, const struct cfi_row *truth, uint64_t address,
                 enum outcome outcome, bool is_call) {
    static const char *const names[] = {"right", "wrong", "no-answer", "incomparable"};
    printf("0x%" PRIx64 " %s%s in 0x%" PRIx64 " truth r%d%+" PRId64, address, names[outcome],
           is_call ? " call" : "", truth->function_start, base_of(truth), truth->cfa.offset);
    const struct analysis *analysis = analysis_of(&oracle->hidden, address);
    for (size_t i = 0; i < analysis->count; i++)
        printf(" | r%d%+" PRId64 " trust %d", base_of(analysis->candidates[i].row),
               analysis->candidates[i].row->cfa.offset, analysis->candidates[i].trust);
    putchar('\n');
}

static void check_function(struct oracle *oracle, struct module *tables, uint64_t start,
                           uint64_t end) {
    struct instruction instruction;
    bool is_reached = true;
    for (uint64_t address = start;
         address < end && code_decode(&oracle->hidden, address, &instruction);
         address += instruction.size) {
        /* Traps never run, nor does most padding after a jump or call. Their CFI is arbitrary. */
        if (instruction.flow == FLOW_TRAP || (instruction.is_padding && !is_reached)) {
            is_reached = false;
            continue;
        }
        is_reached = instruction.flow == FLOW_NEXT || instruction.flow == FLOW_BRANCH;
        const struct cfi_row *truth = module_table_row(tables, address);
        bool is_call = instruction.flow == FLOW_CALL &&
                       (instruction.target_kind != TARGET_DIRECT ||
                        code_view(&oracle->hidden, instruction.target).size > 0);
        /* These tables hold only in a function's body. */
        if (truth && !is_call &&
            (truth->source == CFI_SOURCE_EHABI || oracle->walker.arch->window.count))
            continue;
        /* Some tables leave the return address in the link register that a call overwrites. */
        if (truth && is_call && !cfi_row_rule(truth, truth->return_column))
            continue;
        struct registers expected;
        if (!truth || truth->signal_frame || !evaluate(oracle, truth, address, &expected))
            continue;
        enum outcome outcome = judge(oracle, truth, &expected, address, is_call);
        oracle->all[outcome]++;
        oracle->calls[outcome] += is_call;
        if (outcome != RIGHT && oracle->shows_faults)
            show(oracle, truth, address, outcome, is_call);
    }
}

/* The tables do not say. Nearly every ARM function starts with instructions that always run. */
static uint64_t with_mode(const struct oracle *oracle, uint64_t start) {
    struct bytes code = code_view(&oracle->hidden, start);
    bool is_arm = start % 4 == 0 && code.size >= 12 && code.data[3] >> 4 == 14 &&
                  (code.data[7] >> 4 == 14 || code.data[11] >> 4 == 14);
    return code_in_mode(&oracle->hidden, start, !is_arm);
}

static void check_segment(struct oracle *oracle, struct address_map *tables,
                          const struct elf_segment *segment, long every) {
    uint64_t end = segment->elf_address + segment->file_size;
    struct module *module = address_map_find(tables, segment->elf_address)->module;
    oracle->hidden = code_of(oracle->walker.arch, oracle->walker.map,
                             address_map_find(oracle->walker.map, segment->elf_address));
    long count = 0;
    for (uint64_t address = segment->elf_address; address < end;) {
        const struct cfi_row *row = module_table_row(module, address);
        if (row && count++ % every == 0)
            check_function(oracle, module, with_mode(oracle, row->function_start),
                           MIN(end, row->function_end));
        address = row ? row->function_end : address + 1;
    }
}

static void print_counts(const char *name, const uint64_t counts[OUTCOMES]) {
    printf("\"%s\": {\"right\": %" PRIu64 ", \"wrong\": %" PRIu64 ", \"noAnswer\": %" PRIu64
           ", \"incomparable\": %" PRIu64 "}, ",
           name, counts[RIGHT], counts[WRONG], counts[NO_ANSWER], counts[INCOMPARABLE]);
}

static struct target *open_file(const char *path, struct module_cache *cache) {
    struct error error;
    enum thread_state state;
    struct target *target =
        file_target_create(path, &(struct target_options){.cache = cache}, &error);
    if (!target || !target->operations->check(target, &state, &error)) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return target;
}

int main(int argument_count, char **arguments) {
    if (argument_count < 3) {
        fputs("usage: analysis_oracle BINARY HIDDEN [EVERY_NTH_FUNCTION [show]]\n", stderr);
        return EXIT_FAILURE;
    }
    struct module_cache *cache = module_cache_create(MODULE_CACHE_DEFAULT_LIMIT, arch_decode_plt);
    struct target *binary = open_file(arguments[1], cache);
    struct target *hidden = open_file(arguments[2], cache);
    SCOPED_DESCRIPTOR file = file_open_regular(FILE_OUR_ROOT, arguments[1]);
    struct error error;
    struct elf_image *image = elf_image_create(file, &error);
    struct reader memory = {read_scrambled};
    struct oracle oracle = {{arch_for_elf(image->machine, image->format), hidden->map, &memory},
                            .shows_faults = argument_count > 4};
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].type == PT_LOAD && (image->segments[i].flags & PF_X))
            check_segment(&oracle, binary->map, &image->segments[i],
                          argument_count > 3 ? MAX(1, strtol(arguments[3], NULL, 10)) : 1);
    }
    putchar('{');
    print_counts("instructions", oracle.all);
    print_counts("calls", oracle.calls);
    print_counts("registers", oracle.registers);
    printf("\"certainAndWrong\": %" PRIu64 "}\n", oracle.certain_and_wrong);
    elf_image_destroy(image);
    target_destroy(binary);
    target_destroy(hidden);
    module_cache_destroy(cache);
    return EXIT_SUCCESS;
}
