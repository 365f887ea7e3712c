#include "modules/perf_map.h"

#include <unistd.h>

enum {
    MAX_FILE_SIZE = 1 << 30
};

void perf_map_deinit(struct perf_map *map) {
    range_index_deinit(&map->ranges);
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
    if (!read_number(&line, &start) || !read_number(&line, &size) || !*g_strstrip(line))
        return;
    if (!map->names)
        map->names = g_ptr_array_new();
    range_index_add(&map->ranges, start, start + size, map->names->len);
    g_ptr_array_add(map->names, arena_string(&map->arena, line));
}

/* A last line with no newline counts, but may be half written, so it is read again next time. */
static void add_lines(struct perf_map *map, char *text, size_t size) {
    char *line = text;
    for (char *end; (end = memchr(line, '\n', text + size - line)); line = end + 1) {
        *end = '\0';
        add_line(map, line);
    }
    text[size] = '\0';
    add_line(map, line);
    map->parsed_size += (size_t)(line - text);
    range_index_sort(&map->ranges);
}

static void read_tail(int descriptor, uint64_t end, uint8_t tail[PERF_MAP_TAIL_SIZE]) {
    size_t size = MIN(end, PERF_MAP_TAIL_SIZE);
    ssize_t count = pread(descriptor, tail, size, (off_t)(end - size));
    memset(tail + MAX(count, 0), 0, PERF_MAP_TAIL_SIZE - MAX(count, 0));
}

static bool has_only_grown(const struct perf_map *map, int descriptor, struct file_identity now) {
    uint8_t tail[PERF_MAP_TAIL_SIZE];
    read_tail(descriptor, map->parsed_size, tail);
    return now.device == map->identity.device && now.inode == map->identity.inode &&
           now.size > map->identity.size && memcmp(tail, map->tail, sizeof tail) == 0;
}

bool perf_map_update(struct perf_map *map, int descriptor) {
    struct file_identity now = {0};
    file_identify(descriptor, &now);
    if (memcmp(&now, &map->identity, sizeof now) == 0)
        return false;
    if (!has_only_grown(map, descriptor, now))
        perf_map_deinit(map);
    map->identity = now;
    size_t size = MIN(now.size, MAX_FILE_SIZE) - map->parsed_size;
    g_autofree char *text = g_malloc(size + 1);
    ssize_t count = pread(descriptor, text, size, (off_t)map->parsed_size);
    add_lines(map, text, MAX(count, 0));
    read_tail(descriptor, map->parsed_size, map->tail);
    return true;
}

const char *perf_map_find(const struct perf_map *map, uint64_t runtime_address) {
    const struct range *last = range_index_find_highest(&map->ranges, runtime_address);
    return last ? map->names->pdata[last->value] : NULL;
}
