#include "protocol/labels.h"

#include "support/address_table.h"

enum {
    MAX_KEPT_SIZE = 32 << 20
};

struct entry {
    /* What the labels were made from. They hold for as long as all of this does. */
    uint64_t mapping_serial;
    uint64_t names_version;
    uint64_t load_bias;
    struct label_list list;
};

struct labels {
    struct address_map *map;
    cJSON *source_map;
    struct address_table entries[SYMBOLS_FULL + 1][2]; /* By level, `is_after_call` and pc. */
    struct arena arena;
    GString *text;
};

struct labels *labels_create(struct address_map *map, const cJSON *source_map) {
    struct labels *labels = g_new0(struct labels, 1);
    labels->map = map;
    labels->source_map = cJSON_Duplicate(source_map, true);
    labels->text = g_string_new(NULL);
    return labels;
}

static void forget(struct labels *labels) {
    for (size_t level = 0; level <= SYMBOLS_FULL; level++) {
        address_table_deinit(&labels->entries[level][false]);
        address_table_deinit(&labels->entries[level][true]);
    }
    arena_deinit(&labels->arena);
}

void labels_destroy(struct labels *labels) {
    forget(labels);
    cJSON_Delete(labels->source_map);
    g_string_free(labels->text, true);
    g_free(labels);
}

void labels_prepare(struct labels *labels, enum symbol_level level) {
    if (labels->arena.size > MAX_KEPT_SIZE)
        forget(labels);
    address_map_prepare_names(labels->map, level);
}

/* What follows `directory` in `path`, or NULL. "." holds every relative path. */
static const char *path_below(const char *path, const char *directory) {
    if (directory[0] == '.' && strchr("/", directory[1]))
        directory += 1 + strspn(directory + 1, "/");
    if (!*directory)
        return path[0] == '/' ? NULL : path;
    size_t length = strlen(directory);
    while (length > 0 && directory[length - 1] == '/')
        length--;
    return strncmp(path, directory, length) == 0 && strchr("/", path[length]) ? path + length
                                                                              : NULL;
}

/* The longest directory that matches wins. NULL if none does. */
static char *map_source_path(const cJSON *source_map, const char *path) {
    const char *replacement = NULL;
    const char *rest = NULL;
    const cJSON *rule;
    cJSON_ArrayForEach (rule, source_map) {
        const char *below = path_below(path, rule->string);
        if (below && (!rest || below > rest)) {
            replacement = rule->valuestring;
            rest = below;
        }
    }
    return replacement ? g_build_filename(replacement, rest, NULL) : NULL;
}

void labels_append(const struct labels *labels, GString *text, const struct frame *frame,
                   const struct source_frame *source, bool is_inline) {
    if (frame->mapping && frame->mapping->module) {
        json_member_string(text, "module", frame->mapping->module_name);
        json_member_address(text, "offset", frame->pc - frame->mapping->load_bias);
    }
    json_member_string(text, "function", source->function);
    if (source->file) {
        g_autofree char *path = map_source_path(labels->source_map, source->file);
        json_member_string(text, "file", path ? path : source->file);
    }
    if (source->line)
        json_member_number(text, "line", source->line);
    if (source->line && source->column)
        json_member_number(text, "column", source->column);
    if (is_inline)
        g_string_append(text, ",\"inline\":true");
}

static struct label render(struct labels *labels, const struct frame *frame,
                           const struct source_frame *source, bool is_inline) {
    GString *text = g_string_truncate(labels->text, 0);
    labels_append(labels, text, frame, source, is_inline);
    return (struct label){arena_copy(&labels->arena, text->str, text->len), text->len,
                          source->function};
}

static struct entry *create_entry(struct labels *labels, const struct frame *frame,
                                  enum symbol_level level) {
    const struct mapping *mapping = frame->mapping;
    struct source_frames names =
        address_map_names(labels->map, mapping, frame_address(frame), level);
    struct entry *entry = arena_allocate(&labels->arena, sizeof *entry);
    struct label *list = arena_allocate(&labels->arena, names.count * sizeof *list);
    for (size_t i = 0; i < names.count; i++)
        list[i] = render(labels, frame, &names.frames[i], i + 1 < names.count);
    *entry = (struct entry){
        mapping->serial, mapping->names_version, mapping->load_bias, {list, names.count}};
    return entry;
}

struct label_list labels_find(struct labels *labels, const struct frame *frame,
                              enum symbol_level level) {
    static const struct label blank = {.text = ""};
    const struct mapping *mapping = frame->mapping;
    if (!mapping)
        return (struct label_list){&blank, 1};
    struct address_table *entries = &labels->entries[level][frame->is_after_call];
    struct entry *entry = address_table_get(entries, frame->pc);
    if (!entry || entry->mapping_serial != mapping->serial ||
        entry->names_version != mapping->names_version || entry->load_bias != mapping->load_bias) {
        entry = create_entry(labels, frame, level);
        address_table_put(entries, frame->pc, entry);
    }
    return entry->list;
}
