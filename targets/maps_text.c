#include "targets/maps_text.h"

#include <sys/sysmacros.h>

static uint64_t next_number(char **text, int base) {
    uint64_t value = strtoull(*text, text, base);
    *text += **text != '\0';
    return value;
}

/* 7f55ef1f5000-7f55ef34a000 r-xp 00026000 fe:00 1234    /usr/lib/libc.so.6 (deleted) */
static void parse_region(char *line, GArray *regions) {
    static const char deleted[] = " (deleted)";
    struct region region = {.start = next_number(&line, 16)};
    region.end = next_number(&line, 16);
    if (strnlen(line, 4) < 4)
        return;
    region.is_code = line[2] == 'x';
    line += 4;
    region.file_offset = next_number(&line, 16);
    uint64_t major = next_number(&line, 16);
    region.device = makedev(major, next_number(&line, 16));
    region.inode = next_number(&line, 10);
    if (!region.is_code && region.inode == 0)
        return;
    line += strspn(line, " ");
    region.is_deleted = g_str_has_suffix(line, deleted);
    GString *path =
        g_string_new_len(line, (gssize)(strlen(line) - region.is_deleted * strlen(deleted)));
    g_string_replace(path, "\\012", "\n", 0);
    region.path = g_string_free(path, false);
    g_array_append_val(regions, region);
}

void maps_text_parse(char *text, GArray *regions) {
    for (char *line; (line = strsep(&text, "\n"));)
        parse_region(line, regions);
}
