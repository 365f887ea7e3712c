#include "modules/dwarf/die_names.h"

#include "modules/dwarf/die_walk.h"
#include "modules/symbols/demangle.h"
#include "support/range_index.h"

#include <dwarf.h>
#include <glib.h>

enum {
    MAX_REFERENCE_HOPS = 16,
    MAX_SCOPE_DEPTH = 64,
    LANGUAGE_C_PLUS_PLUS_17 = 0x2a, /* These four are newer than elfutils 0.188. */
    LANGUAGE_C_PLUS_PLUS_20 = 0x2b,
    LANGUAGE_ADA_2005 = 0x2e,
    LANGUAGE_ADA_2012 = 0x2f,
};

void die_names_deinit(struct die_names *names) {
    for (size_t i = 0; i < names->scopes.capacity; i++) {
        if (names->scopes.slots[i].value)
            range_index_deinit(names->scopes.slots[i].value);
    }
    address_table_deinit(&names->scopes);
    address_table_deinit(&names->names);
    arena_deinit(&names->arena);
}

size_t die_names_size(const struct die_names *names) {
    return address_table_size(&names->names) + address_table_size(&names->scopes) +
           names->arena.size + names->scopes_size;
}

bool language_is_ada(int language) {
    return language == DW_LANG_Ada83 || language == DW_LANG_Ada95 ||
           language == LANGUAGE_ADA_2005 || language == LANGUAGE_ADA_2012;
}

static bool language_has_scopes(int language) {
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14 ||
           language == LANGUAGE_C_PLUS_PLUS_17 || language == LANGUAGE_C_PLUS_PLUS_20 ||
           language == DW_LANG_Rust;
}

/* libdw 0.188 looks for the target of a DWARF 5 reference to the supplement in the wrong file. */
static bool referent(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result) {
    Dwarf_Attribute reference;
    if (!dwarf_attr(die, attribute, &reference))
        return false;
    uint8_t offset_size = 0;
    if (reference.form == DW_FORM_ref_sup4 || reference.form == DW_FORM_ref_sup8) {
        dwarf_cu_info(die->cu, NULL, NULL, NULL, NULL, NULL, NULL, &offset_size);
        if (offset_size != (reference.form == DW_FORM_ref_sup4 ? 4 : 8))
            return false;
        reference.form = DW_FORM_GNU_ref_alt;
    }
    return dwarf_formref_die(&reference, result);
}

/* Follows one kind of reference to its end, which may be in another unit or file. */
static Dwarf_Die follow(Dwarf_Die die, unsigned attribute) {
    Dwarf_Die next;
    for (int hops = 0; hops < MAX_REFERENCE_HOPS && referent(&die, attribute, &next); hops++)
        die = next;
    return die;
}

struct stated_names {
    const char *linkage;
    const char *plain;
};

/* A DIE takes the names that it lacks from its abstract origin and its declaration. */
static struct stated_names names_of(Dwarf_Die die) {
    struct stated_names names = {0};
    for (int hops = 0; hops < MAX_REFERENCE_HOPS && !(names.linkage && names.plain); hops++) {
        if (!names.linkage)
            names.linkage = die_string(&die, DW_AT_linkage_name);
        if (!names.linkage)
            names.linkage = die_string(&die, DW_AT_MIPS_linkage_name);
        if (!names.plain)
            names.plain = die_string(&die, DW_AT_name);
        Dwarf_Die next;
        if (!referent(&die, DW_AT_abstract_origin, &next) &&
            !referent(&die, DW_AT_specification, &next))
            break;
        die = next;
    }
    return names;
}

const char *die_linker_name(Dwarf_Die *die) {
    struct stated_names names = names_of(*die);
    return names.linkage ? names.linkage : names.plain;
}

/* libdw has no link from a DIE to its parent, so each scope's span of DIE offsets is indexed. */
static const struct range_index *scopes_inside(struct die_names *names, Dwarf_Die *parent) {
    struct range_index *scopes = address_table_get(&names->scopes, (uintptr_t)parent->addr);
    if (scopes)
        return scopes;
    scopes = arena_copy(&names->arena, &(struct range_index){0}, sizeof *scopes);
    struct die_walk walk;
    die_walk_init(&walk, names->layouts, parent);
    for (Dwarf_Die *child = die_walk_next(&walk, true); child;) {
        Dwarf_Off offset = dwarf_dieoffset(child);
        bool is_scope = walk.summary.has_children;
        child = die_walk_next(&walk, false);
        if (is_scope)
            range_index_add(scopes, offset + 1, child ? dwarf_dieoffset(child) : UINT64_MAX,
                            offset);
    }
    range_index_sort(scopes);
    names->scopes_size += range_index_size(scopes);
    address_table_put(&names->scopes, (uintptr_t)parent->addr, scopes);
    return scopes;
}

static const char *unnamed_scope(int tag, const char *function) {
    if (tag == DW_TAG_namespace)
        return "(anonymous namespace)";
    return g_str_has_prefix(function, "operator()") ? "{lambda}" : "{unnamed type}";
}

static void append_scope(GString *text, Dwarf_Die *scope, const char *function) {
    int tag = dwarf_tag(scope);
    if (tag == DW_TAG_lexical_block)
        return;
    const char *name = names_of(*scope).plain;
    g_autofree char *whole =
        tag == DW_TAG_subprogram && name ? demangle(die_linker_name(scope)) : NULL;
    if (whole)
        g_string_assign(text, whole);
    else
        g_string_append(text, name ? name : unnamed_scope(tag, function));
    g_string_append(text, "::");
}

static char *qualify(struct die_names *names, Dwarf_Die declaration, const char *name) {
    GString *text = g_string_new(NULL);
    Dwarf *dwarf = dwarf_cu_getdwarf(declaration.cu);
    Dwarf_Die scope;
    bool more = dwarf_diecu(&declaration, &scope, NULL, NULL);
    for (int depth = 0; more && depth < MAX_SCOPE_DEPTH; depth++) {
        const struct range *range =
            range_index_find(scopes_inside(names, &scope), dwarf_dieoffset(&declaration), NULL);
        more = range && dwarf_offdie(dwarf, range->value, &scope);
        if (more)
            append_scope(text, &scope, name);
    }
    return g_string_free(g_string_append(text, name), false);
}

static char *compose(struct die_names *names, Dwarf_Die *die, int language) {
    const char *linker_name = die_linker_name(die);
    if (!linker_name)
        return NULL;
    g_autofree char *base_name = symbol_base_name(linker_name);
    char *demangled = language_is_ada(language) ? demangle_ada(base_name) : demangle(base_name);
    if (demangled)
        return demangled;
    const char *name = names_of(*die).plain;
    if (name && language_has_scopes(language))
        return qualify(names, follow(*die, DW_AT_specification), name);
    return g_strdup(name ? name : linker_name);
}

const char *die_names_get(struct die_names *names, Dwarf_Die *die, int language) {
    Dwarf_Die origin = follow(*die, DW_AT_abstract_origin);
    char *known = address_table_get(&names->names, (uintptr_t)origin.addr);
    if (known)
        return known;
    g_autofree char *name = compose(names, &origin, language);
    known = name && *name ? arena_string(names->strings, name) : NULL;
    if (known)
        address_table_put(&names->names, (uintptr_t)origin.addr, known);
    return known;
}
