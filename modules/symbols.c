#include "modules/symbols.h"

#include "modules/elf_symbol.h"
#include "support/range_index.h"

enum table_kind {
    TABLE_DYNAMIC,
    TABLE_FULL,
    TABLE_KINDS,
};

/* A range's value is the symbol's index * TABLE_KINDS + its table's kind. */
struct symbols {
    struct elf_symbol_table tables[TABLE_KINDS];
    struct range_index sized;
    struct range_index labels; /* Symbols with no size. Each runs to the end of its section. */
    bool searched_for_ada;
    bool has_ada;
};

static void add_label(struct symbols *symbols, const struct elf_image *image,
                      const struct elf_symbol *symbol, uint64_t value) {
    /* ARM and RISC-V mark code and data with "$" symbols. */
    const char *name =
        bytes_string(symbols->tables[value % TABLE_KINDS].strings, symbol->name_offset);
    const struct elf_section *section = elf_image_code_section(image, symbol->value);
    if (section && !strchr("$.", name[0]))
        range_index_add(&symbols->labels, symbol->value, section->elf_address + section->size,
                        value);
}

/* `image` has the table, and `program` the code and data. */
static void add_table(struct symbols *symbols, const struct elf_image *image,
                      const struct elf_image *program, enum table_kind kind) {
    const struct elf_symbol_table *table = &symbols->tables[kind];
    for (size_t i = 1; i < table->count; i++) {
        struct elf_symbol symbol = elf_symbol_at(table, i);
        bool is_function = symbol.type == STT_FUNC || symbol.type == STT_GNU_IFUNC;
        if (symbol.section_index == SHN_UNDEF || symbol.section_index == SHN_ABS ||
            (!is_function && symbol.type != STT_NOTYPE))
            continue;
        uint64_t value = i * TABLE_KINDS + kind;
        if (is_function)
            symbol.value = elf_code_start(program, symbol.value);
        if (symbol.size == 0)
            add_label(symbols, image, &symbol, value);
        else if (is_function || elf_image_is_code(image, symbol.value))
            range_index_add(&symbols->sized, symbol.value, symbol.value + symbol.size, value);
    }
}

struct symbols *symbols_create(const struct elf_image *image, const struct elf_image *full) {
    struct symbols *symbols = g_new0(struct symbols, 1);
    symbols->tables[TABLE_DYNAMIC] = elf_dynamic_symbols(image);
    add_table(symbols, image, image, TABLE_DYNAMIC);
    if (full) {
        symbols->tables[TABLE_FULL] = elf_full_symbols(full);
        add_table(symbols, full, image, TABLE_FULL);
    }
    range_index_sort(&symbols->sized);
    range_index_sort(&symbols->labels);
    return symbols;
}

void symbols_destroy(struct symbols *symbols) {
    range_index_deinit(&symbols->sized);
    range_index_deinit(&symbols->labels);
    g_free(symbols);
}

size_t symbols_size(const struct symbols *symbols) {
    return symbols ? range_index_size(&symbols->sized) + range_index_size(&symbols->labels) : 0;
}

static const char *name_of(const struct symbols *symbols, const struct range *range,
                           bool *is_local) {
    const struct elf_symbol_table *table = &symbols->tables[range->value % TABLE_KINDS];
    struct elf_symbol symbol = elf_symbol_at(table, range->value / TABLE_KINDS);
    *is_local = symbol.binding == STB_LOCAL;
    return bytes_string(table->strings, symbol.name_offset);
}

/* Lower is better. It picks `poll` from `__poll`, `__GI___poll`, `__libc_poll` and `poll`. */
static uint64_t alias_cost(const char *name, bool is_local, const char *debug_name) {
    size_t length = strcspn(name, "@");
    bool is_old_version = name[length] == '@' && name[length + 1] != '@';
    bool is_debug_name =
        debug_name && strncmp(name, debug_name, length) == 0 && !debug_name[length];
    size_t underscores = g_str_has_prefix(name, "_Z") ? 0 : MIN(strspn(name, "_"), 2);
    /* Functions that the linker folded together are aliases too. The lines are those of one. */
    if (is_debug_name && underscores == 0)
        return 0;
    uint64_t cost = length == 0 ? 2 : is_local;
    cost = cost * 3 + underscores;
    cost = cost * 2 + is_old_version;
    cost = cost * 2 + !is_debug_name;
    return cost << 32 | length;
}

/* `range` is the last of the ranges that start where it does and hold the address. */
static const char *best_alias(const struct symbols *symbols, const struct range_index *index,
                              const struct range *range, uint64_t elf_address,
                              const char *debug_name) {
    const char *best = NULL;
    uint64_t best_cost = 0;
    for (uint64_t start = range->start; range && range->start == start;
         range = range_index_find(index, elf_address, range)) {
        bool is_local;
        const char *name = name_of(symbols, range, &is_local);
        uint64_t cost = alias_cost(name, is_local, debug_name);
        if (!best || cost < best_cost || (cost == best_cost && strcmp(name, best) < 0)) {
            best = name;
            best_cost = cost;
        }
    }
    return best;
}

/* A label names the code after it only if no other function can start in between. */
static bool label_covers(const struct symbols *symbols, const struct range *label,
                         uint64_t elf_address, uint64_t function_start) {
    size_t rank = range_index_rank(&symbols->sized, elf_address);
    if (rank > 0 && symbols->sized.ranges[rank - 1].start >= label->start)
        return false;
    if (function_start)
        return function_start <= label->start;
    return label->value % TABLE_KINDS == TABLE_FULL || elf_address == label->start;
}

bool symbols_find(const struct symbols *symbols, uint64_t elf_address, struct symbol_hints hints,
                  struct function_symbol *symbol) {
    const struct range_index *index = &symbols->sized;
    const struct range *range = range_index_find(index, elf_address, NULL);
    uint64_t end = range ? range->end : 0;
    if (!range) {
        index = &symbols->labels;
        range = range_index_find(index, elf_address, NULL);
        if (!range || !label_covers(symbols, range, elf_address, hints.function_start))
            return false;
    }
    const char *name = best_alias(symbols, index, range, elf_address, hints.debug_name);
    *symbol = (struct function_symbol){name, range->start, end};
    return name && name[0] != '\0';
}

bool symbols_cover(const struct symbols *symbols, uint64_t elf_address) {
    return range_index_find(&symbols->sized, elf_address, NULL) != NULL;
}

bool symbols_have_ada(struct symbols *symbols) {
    static const char runtime_prefix[] = "__gnat_";
    for (size_t i = 0; i < TABLE_KINDS && !symbols->searched_for_ada; i++) {
        struct bytes strings = symbols->tables[i].strings;
        symbols->has_ada |= strings.size && memmem(strings.data, strings.size, runtime_prefix,
                                                   strlen(runtime_prefix));
    }
    symbols->searched_for_ada = true;
    return symbols->has_ada;
}
