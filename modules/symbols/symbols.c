#include "modules/symbols/symbols.h"

#include "modules/elf/elf_symbol.h"
#include "support/range_index.h"

enum table_kind {
    TABLE_DYNAMIC,
    TABLE_FULL,
    TABLE_KINDS,
};

enum {
    SYMBOLS_PER_SLICE = 64,
    MAX_SYMBOLS = 1 << 30,
};

/* The sized symbols that start in one stretch of addresses. A stack touches few of a large
 * program's slices, so each is sorted only when it is first searched. */
struct slice {
    uint32_t first; /* Of its chain, which is in the order of the tables. 0 ends a chain. */
    uint32_t last;
    uint64_t reach; /* The highest end in this slice and all before it. */
    struct range_index sorted;
};

/* A symbol's number, as in a chain or a range, is its index * TABLE_KINDS + its table's kind. */
struct symbols {
    const struct elf_image *program;
    struct elf_symbol_table tables[TABLE_KINDS];
    uint32_t *next[TABLE_KINDS]; /* The chains, by index. */
    struct slice *slices;
    size_t slice_count;
    uint64_t first_address;
    unsigned slice_bits;
    size_t size;
    struct range_index labels; /* Symbols with no size. Each runs to the end of its section. */
    bool searched_for_ada;
    bool has_ada;
};

static bool is_function(const struct elf_symbol *symbol) {
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

static uint64_t start_of(const struct symbols *symbols, const struct elf_symbol *symbol) {
    return is_function(symbol) ? elf_code_start(symbols->program, symbol->value) : symbol->value;
}

static uint32_t *next_of(const struct symbols *symbols, uint32_t number) {
    return &symbols->next[number % TABLE_KINDS][number / TABLE_KINDS];
}

/* The first and last slices also take whatever is outside the program. */
static struct slice *slice_of(const struct symbols *symbols, uint64_t elf_address) {
    uint64_t offset = elf_address - MIN(elf_address, symbols->first_address);
    return &symbols->slices[MIN(offset >> symbols->slice_bits, symbols->slice_count - 1)];
}

static void add_sized(struct symbols *symbols, const struct elf_symbol *symbol, uint32_t number) {
    uint64_t end = symbol->value + symbol->size;
    if (end < symbol->value)
        return;
    struct slice *slice = slice_of(symbols, symbol->value);
    *(slice->last ? next_of(symbols, slice->last) : &slice->first) = number;
    slice->last = number;
    slice->reach = MAX(slice->reach, end);
}

static const struct range_index *ranges_of(struct symbols *symbols, struct slice *slice) {
    if (!slice->first)
        return &slice->sorted;
    for (; slice->first; slice->first = *next_of(symbols, slice->first)) {
        struct elf_symbol symbol =
            elf_symbol_at(&symbols->tables[slice->first % TABLE_KINDS], slice->first / TABLE_KINDS);
        uint64_t start = start_of(symbols, &symbol);
        range_index_add(&slice->sorted, start, start + symbol.size, slice->first);
    }
    range_index_sort(&slice->sorted);
    symbols->size += range_index_size(&slice->sorted);
    return &slice->sorted;
}

/* The sized symbol that holds the address and starts last, and the index that it is in. */
static const struct range *find_sized(struct symbols *symbols, uint64_t elf_address,
                                      const struct range_index **index) {
    for (struct slice *slice = slice_of(symbols, elf_address); slice->reach > elf_address;
         slice--) {
        *index = ranges_of(symbols, slice);
        const struct range *range = range_index_find(*index, elf_address, NULL);
        if (range || slice == symbols->slices)
            return range;
    }
    return NULL;
}

static bool has_sized_start(struct symbols *symbols, uint64_t lowest, uint64_t highest) {
    for (struct slice *slice = slice_of(symbols, highest);; slice--) {
        const struct range_index *index = ranges_of(symbols, slice);
        size_t rank = range_index_rank(index, highest);
        if (rank > 0 || slice == slice_of(symbols, lowest))
            return rank > 0 && index->ranges[rank - 1].start >= lowest;
    }
}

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

/* `image` has the table. */
static void add_table(struct symbols *symbols, const struct elf_image *image,
                      enum table_kind kind) {
    const struct elf_symbol_table *table = &symbols->tables[kind];
    size_t count = MIN(table->count, MAX_SYMBOLS);
    symbols->next[kind] = g_new0(uint32_t, count);
    symbols->size += count * sizeof(uint32_t);
    for (size_t i = 1; i < count; i++) {
        struct elf_symbol symbol = elf_symbol_at(table, i);
        if (symbol.section_index == SHN_UNDEF || symbol.section_index == SHN_ABS ||
            (!is_function(&symbol) && symbol.type != STT_NOTYPE))
            continue;
        uint64_t value = i * TABLE_KINDS + kind;
        symbol.value = start_of(symbols, &symbol);
        if (symbol.size == 0)
            add_label(symbols, image, &symbol, value);
        else if (is_function(&symbol) || elf_image_is_code(image, symbol.value))
            add_sized(symbols, &symbol, value);
    }
}

static void lay_out_slices(struct symbols *symbols) {
    uint64_t end;
    elf_image_extent(symbols->program, &symbols->first_address, &end);
    uint64_t span = end - MIN(end, symbols->first_address);
    size_t most = (symbols->tables[TABLE_DYNAMIC].count + symbols->tables[TABLE_FULL].count) /
                  SYMBOLS_PER_SLICE;
    symbols->slice_bits = g_bit_storage(span / (most + 2));
    symbols->slice_count = (span >> symbols->slice_bits) + 1;
    symbols->slices = g_new0(struct slice, symbols->slice_count);
    symbols->size = symbols->slice_count * sizeof(struct slice);
}

struct symbols *symbols_create(const struct elf_image *image, const struct elf_image *full) {
    struct symbols *symbols = g_new0(struct symbols, 1);
    symbols->program = image;
    symbols->tables[TABLE_DYNAMIC] = elf_dynamic_symbols(image);
    if (full)
        symbols->tables[TABLE_FULL] = elf_full_symbols(full);
    lay_out_slices(symbols);
    add_table(symbols, image, TABLE_DYNAMIC);
    add_table(symbols, full, TABLE_FULL);
    for (size_t i = 1; i < symbols->slice_count; i++)
        symbols->slices[i].reach = MAX(symbols->slices[i].reach, symbols->slices[i - 1].reach);
    range_index_sort(&symbols->labels);
    return symbols;
}

void symbols_destroy(struct symbols *symbols) {
    for (size_t i = 0; i < symbols->slice_count; i++)
        range_index_deinit(&symbols->slices[i].sorted);
    g_free(symbols->slices);
    for (size_t i = 0; i < TABLE_KINDS; i++)
        g_free(symbols->next[i]);
    range_index_deinit(&symbols->labels);
    g_free(symbols);
}

size_t symbols_size(const struct symbols *symbols) {
    return symbols->size + range_index_size(&symbols->labels);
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
static bool label_covers(struct symbols *symbols, const struct range *label, uint64_t elf_address,
                         uint64_t function_start) {
    if (has_sized_start(symbols, label->start, elf_address))
        return false;
    if (function_start)
        return function_start <= label->start;
    return label->value % TABLE_KINDS == TABLE_FULL || elf_address == label->start;
}

bool symbols_find(struct symbols *symbols, uint64_t elf_address, struct symbol_hints hints,
                  struct function_symbol *symbol) {
    const struct range_index *index;
    const struct range *range = find_sized(symbols, elf_address, &index);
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

bool symbols_cover(struct symbols *symbols, uint64_t elf_address) {
    const struct range_index *index;
    return find_sized(symbols, elf_address, &index) != NULL;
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
