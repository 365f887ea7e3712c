#include "targets/supplied/supplied.h"

struct supplied_target {
    struct target target;
    struct supplied_map map;
};

static struct supplied_map *map_of(struct target *target) {
    return &((struct supplied_target *)target)->map;
}

static uint64_t walk(struct target *target, const struct supply *supply,
                     const struct walk_options *options, struct stack *stack) {
    struct supplied_map *map = map_of(target);
    supplied_map_fill(map, supply->pieces, supply->modules);
    /* To check the old copies would be to ask for pages that this walk may not need. */
    jit_code_deinit(address_map_jit_code(target->map));
    address_map_load(target->map);
    walk_stack(&(struct walk_subject){target->arch, target->map, &map->reader}, options,
               &supply->registers, stack);
    if (!map->reader.has_missed || stack->end == END_LIMIT)
        return 0;
    stack->end = END_UNREADABLE;
    stack->unreadable_address = map->reader.missed_address;
    return map->missed_size;
}

/* If not, the walk may have gone by where other modules have no code. */
static bool is_by_tables(const struct stack *stack) {
    for (size_t i = 0; i < stack->count; i++) {
        if (!stack->frames[i].mapping || stack->frames[i].method > METHOD_EHABI)
            return false;
    }
    return stack->end == END_OUTERMOST || stack->end == END_LIMIT;
}

/* A maps file lists data files too. Without headers they look like libraries that are missing. */
static void excuse_files_without_headers(const struct supplied_map *map) {
    for (size_t i = 0; i < map->modules->len; i++) {
        struct loaded_module *module = map->modules->pdata[i];
        if (!module->headers)
            faults_deinit(&module->faults);
    }
}

uint64_t supplied_target_walk(struct target *target, const struct supply *supply,
                              const struct walk_options *options, struct stack *stack) {
    uint64_t missing_size = walk(target, supply, options, stack);
    if (!supplied_map_confirm(map_of(target), is_by_tables(stack) ? target->map : NULL)) {
        address_map_finish_request(target->map);
        missing_size = walk(target, supply, options, stack);
    }
    if (is_by_tables(stack))
        excuse_files_without_headers(map_of(target));
    return missing_size;
}

static bool check(struct target *target, enum thread_state *state, struct error *error) {
    (void)target;
    (void)error;
    *state = THREAD_STOPPED;
    return true;
}

static void warn(struct target *target, GPtrArray *warnings) {
    module_list_warn(map_of(target)->modules, target->map, warnings);
}

static void destroy(struct target *target) {
    supplied_map_deinit(map_of(target));
    g_free(target);
}

static const struct arch *find_arch(const char *name, struct error *error) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (const struct arch *const *arch = architectures; *arch; arch++) {
        if (g_ascii_strcasecmp((*arch)->name, name) == 0)
            return *arch;
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", (*arch)->name);
    }
    error_format(error, ERROR_UNSUPPORTED, "there is no architecture \"%.80s\"; \"arch\" may be %s",
                 name, names->str);
    return NULL;
}

struct target *supplied_target_create(const char *arch_name, const struct target_options *options,
                                      struct error *error) {
    static const struct target_operations operations = {
        .check = check, .destroy = destroy, .warn = warn};
    const struct arch *arch = find_arch(arch_name, error);
    if (!arch)
        return NULL;
    struct supplied_target *supplied = g_new(struct supplied_target, 1);
    supplied->target = (struct target){&operations, arch};
    supplied_map_init(&supplied->map, arch, options->cache);
    if (target_init(&supplied->target, &supplied->map.source, options, error))
        return &supplied->target;
    target_destroy(&supplied->target);
    return NULL;
}
