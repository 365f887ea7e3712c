#include "modules/symbols/symbol_names.h"

#include "modules/elf/debug_section.h"
#include "modules/elf/elf_symbol.h"
#include "modules/symbols/demangle.h"

struct symbol_names *symbol_names_create(const struct elf_image *image,
                                         const struct elf_image *debug_image,
                                         plt_decoder *decode_plt, struct arena *strings,
                                         struct faults *faults) {
    struct symbol_names *names = g_new(struct symbol_names, 1);
    *names = (struct symbol_names){image, decode_plt, strings};
    const struct elf_image *full = elf_has_full_symbols(debug_image) ? debug_image : image;
    if (!elf_has_full_symbols(full) && elf_image_section(image, ".gnu_debugdata")) {
        struct error error;
        full = names->mini_image = mini_debug_image_create(image, &error);
        if (!full)
            faults_add(faults, "%s", error.message);
    }
    go_table_init(&names->go_table, image);
    names->symbols = symbols_create(image, full);
    return names;
}

void symbol_names_destroy(struct symbol_names *names) {
    address_table_deinit(&names->readable_names);
    symbols_destroy(names->symbols);
    elf_image_destroy(names->mini_image);
    g_free(names);
}

size_t symbol_names_size(const struct symbol_names *names) {
    if (!names)
        return 0;
    return address_table_size(&names->readable_names) + symbols_size(names->symbols) +
           elf_image_heap_size(names->mini_image);
}

static const char *readable_name(struct symbol_names *names, const char *linker_name,
                                 struct name_hints hints) {
    char *known = address_table_get(&names->readable_names, (uintptr_t)linker_name);
    if (known)
        return known;
    g_autofree char *base_name = symbol_base_name(linker_name);
    g_autofree char *demangled = demangle(base_name);
    if (!demangled && may_be_ada(base_name) &&
        (hints.language == LANGUAGE_UNKNOWN ? symbols_have_ada(names->symbols)
                                            : hints.language == LANGUAGE_ADA))
        demangled = demangle_ada(base_name);
    known = arena_string(names->strings, demangled ? demangled : base_name);
    address_table_put(&names->readable_names, (uintptr_t)linker_name, known);
    return known;
}

static const char *stub_name(struct symbol_names *names, uint64_t elf_address) {
    struct plt_target target;
    struct function_symbol resolver;
    if (!plt_find_target(names->image, names->decode_plt, elf_address, &target))
        return NULL;
    if (!target.name &&
        !symbols_find(names->symbols, target.resolver_address, (struct symbol_hints){0}, &resolver))
        return NULL;
    const char *callee =
        readable_name(names, target.name ? target.name : resolver.name, (struct name_hints){0});
    g_autofree char *name = g_strconcat(callee, "@plt", NULL);
    return arena_string(names->strings, name);
}

/* A symbol beats DWARF for the function that holds the code: glibc's DWARF knows `poll` only as
 * `__GI___poll`. */
const char *symbol_names_find(struct symbol_names *names, uint64_t elf_address,
                              struct name_hints hints) {
    const char *debug_name = hints.symbol.debug_name;
    struct function_symbol symbol;
    bool found = symbols_find(names->symbols, elf_address, hints.symbol, &symbol);
    const char *stub = found && symbol.end ? NULL : stub_name(names, elf_address);
    if (!stub && !found && !debug_name)
        found = go_table_find_symbol(&names->go_table, elf_address, &symbol);
    if (stub || !found || (debug_name && !symbol.end))
        return stub;
    /* Where the two agree, DWARF has the name without the compiler's suffixes. */
    if (debug_name && g_str_has_prefix(symbol.name, debug_name) &&
        strchr(".", symbol.name[strlen(debug_name)]))
        return NULL;
    return readable_name(names, symbol.name, hints);
}
