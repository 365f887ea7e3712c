#include "modules/symbols/perf_map.h"

#include <unistd.h>

enum {
    MAX_FILE_SIZE = 1 << 30,
    MAX_LINES = 8000000,
    MAX_LINE_SIZE = 64 << 10,
    MAX_RECENT = 4096,
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void perf_map_deinit(struct perf_map *map) {
    range_index_deinit(&map->settled);
    range_index_deinit(&map->recent);
    g_clear_pointer(&map->names, g_ptr_array_unref);
    arena_deinit(&map->arena);
    *map = (struct perf_map){0};
}

static bool read_number(char **text, uint64_t *value) {
    char *start = *text;
    *value = g_ascii_strtoull(start, text, 16);
    return *text != start && g_ascii_isspace(**text);
}

static void add_line(struct perf_map *map, char *line) {
    uint64_t start;
    uint64_t size;
    if (g_str_has_prefix(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    if (map->is_in_long_line || !read_number(&line, &start) || !read_number(&line, &size) ||
        !*g_strstrip(line))
        return;
    if (!map->names)
        map->names = g_ptr_array_new();
    range_index_add(&map->recent, start, start + size, map->names->len);
    g_ptr_array_add(map->names, arena_string(&map->arena, line));
    map->is_too_large = map->names->len > MAX_LINES;
}

/* A last line with no newline counts, but may be half written, so it is read again next time. */
static void read_lines(struct perf_map *map, int descriptor, uint64_t file_size) {
    g_autofree char *text = g_malloc(MAX_LINE_SIZE + 1);
    for (ssize_t size = MAX_LINE_SIZE; size == MAX_LINE_SIZE && !map->is_too_large;) {
        size = pread(descriptor, text, MIN(MAX_LINE_SIZE, file_size - map->parsed_size),
                     (off_t)map->parsed_size);
        if (size <= 0)
            return;
        for (char *next = text; (next = memchr(next, '\r', text + size - next));)
            *next = '\n';
        char *line = text;
        for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
            *end = '\0';
            add_line(map, line);
            map->is_in_long_line = false;
        }
        text[size] = '\0';
        if (size < MAX_LINE_SIZE) {
            add_line(map, line);
        } else if (line == text) {
            add_line(map, line);
            map->is_in_long_line = true;
            line += size;
        }
        map->parsed_size += (size_t)(line - text);
    }
}

static void sort(struct perf_map *map) {
    if (map->recent.count > MAX_RECENT) {
        for (size_t i = 0; i < map->recent.count; i++) {
            const struct range *range = &map->recent.ranges[i];
            range_index_add(&map->settled, range->start, range->end, range->value);
        }
        range_index_deinit(&map->recent);
        range_index_sort(&map->settled);
    }
    range_index_sort(&map->recent);
}

static struct perf_map_sample read_sample(int descriptor, uint64_t end) {
    struct perf_map_sample sample = {0};
    size_t size = MIN(end, sizeof sample.head);
    bool is_readable = pread(descriptor, sample.head, size, 0) >= 0 &&
                       pread(descriptor, sample.tail, size, (off_t)(end - size)) >= 0;
    return is_readable ? sample : (struct perf_map_sample){0};
}

static bool has_only_grown(const struct perf_map *map, int descriptor, struct file_identity now) {
    struct perf_map_sample sample = read_sample(descriptor, map->parsed_size);
    return now.device == map->identity.device && now.inode == map->identity.inode &&
           now.size > map->identity.size && memcmp(&sample, &map->sample, sizeof sample) == 0;
}

bool perf_map_update(struct perf_map *map, int descriptor) {
    struct file_identity now = {0};
    file_identify(descriptor, &now);
    if (memcmp(&now, &map->identity, sizeof now) == 0)
        return false;
    if (!has_only_grown(map, descriptor, now))
        perf_map_deinit(map);
    map->identity = now;
    map->is_too_large |= now.size > MAX_FILE_SIZE;
    read_lines(map, descriptor, now.size);
    if (map->is_too_large) {
        uint64_t parsed_size = map->parsed_size;
        perf_map_deinit(map);
        *map = (struct perf_map){.identity = now, .parsed_size = parsed_size, .is_too_large = true};
    }
    sort(map);
    map->sample = read_sample(descriptor, map->parsed_size);
    return true;
}

char *perf_map_fault(const struct perf_map *map) {
    if (!map->is_too_large)
        return NULL;
    if (map->identity.size > MAX_FILE_SIZE)
        return g_strdup_printf("the perf map is not used: it is over the limit of %d GiB",
                               MAX_FILE_SIZE >> 30);
    return g_strdup_printf("the perf map is not used: it is over the limit of %d names", MAX_LINES);
}

size_t perf_map_size(const struct perf_map *map) {
    return range_index_size(&map->settled) + range_index_size(&map->recent) + map->arena.size +
           (map->names ? map->names->len * sizeof(char *) : 0);
}

const char *perf_map_find(const struct perf_map *map, uint64_t runtime_address) {
    const struct range *last = range_index_find_highest(&map->recent, runtime_address);
    if (!last)
        last = range_index_find_highest(&map->settled, runtime_address);
    return last ? map->names->pdata[last->value] : NULL;
}
